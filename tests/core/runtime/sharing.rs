//! A client on the caller's own `VkDevice`: its features, the order of its signals, and what failures leave.

use std::slice::from_ref;

use ash::vk;
use vkpjrt::error::{Code, Result};
use vkpjrt::plan::Step;
use vkpjrt::runtime::*;
use vkpjrt::target::Capabilities;

use super::common::*;
use super::handmade::*;
use super::renderer::{Features, Renderer};
use super::rewriting::into;
use super::spy::{self, SPY};

/// Alone, since a loader may crash when one thread makes an instance while another does.
fn on_a_renderer(shares_queue: bool, test: impl Fn(&Renderer, &Client, &Device)) {
    alone(|| {
        for staging in ["false", "true"] {
            let renderer = Renderer::new(Features::Fewest);
            let client =
                renderer.client(shares_queue, settings(&[("staging", staging), ("guards", "true")])).unwrap();
            test(&renderer, &client, &client.devices()[0]);
        }
    });
}

#[test]
fn kernels_use_only_the_features_that_are_enabled() {
    alone(|| {
        let renderer = Renderer::new(Features::Fewest);
        let (settings, log) = logged(settings(&[]));
        let client = renderer.client(false, settings).unwrap();
        let capabilities = &client.devices()[0].target().capabilities;
        assert!(!capabilities.int64 && !capabilities.storage8 && capabilities.max_texels == 0);
        assert!(log.lock().iter().any(|(_, line)| line.contains("does not enable them all")));
        let source = "func.func @main(%x: tensor<4xui32>) -> tensor<4xui32> {
            %wide = stablehlo.convert %x : (tensor<4xui32>) -> tensor<4xui64>
            %square = stablehlo.multiply %wide, %wide : tensor<4xui64>
            %half = stablehlo.convert %square : (tensor<4xui64>) -> tensor<4xf16>
            %y = stablehlo.convert %half : (tensor<4xf16>) -> tensor<4xui32>
            return %y : tensor<4xui32> }";
        let x = upload(&client.devices()[0], &[1, 2, 3, 4]);
        assert_eq!(download(&call(&compile(&client, source), &[&x])), [1, 4, 9, 16]);
    });
}

#[test]
fn a_device_with_every_feature_gets_the_same_kernels_and_imports_as_our_own() {
    alone_on_lavapipe(|| {
        let (renderer, (_, own)) = (Renderer::new(Features::Most), open(&[]));
        let client = renderer.client(false, settings(&[])).unwrap();
        let device = &client.devices()[0];
        // Ash has no structure for the renderer to enable these with.
        let comparable = |device: &Device| Capabilities {
            matrix_operations: false,
            ..device.target().capabilities.clone()
        };
        assert_eq!(comparable(device), comparable(&own));
        let model = Model::new();
        let backing = Buffer::from_weights(device, &model.weights(), "w").unwrap().backing();
        assert_eq!(backing == Backing::Imported, always_imports(&own));
        model.check(&model.compile(&client));
    });
}

#[test]
fn a_quick_run_does_not_signal_or_write_before_an_earlier_slow_one() {
    on_a_renderer(false, |renderer, client, device| {
        let (slow, quick) = (load(client, 1, countdown()), load(client, 1, vec![add(X, ONES, OUT)]));
        let [written, alias] = [16, 16].map(|offset| renderer.lend(device, offset).unwrap());
        let x = upload(device, &[2; 4]);
        let semaphores = renderer.semaphores(&[1], &[2]);
        slow.execute(from_ref(&x), ExecuteOptions { semaphores, ..into(&written) }).unwrap();
        let read = call(&quick, &[&alias]);
        let semaphores = renderer.semaphores(&[], &[3]);
        let last = quick.execute(&[x], ExecuteOptions { semaphores, ..Default::default() }).unwrap().done;
        std::thread::sleep(std::time::Duration::from_millis(50));
        assert_eq!((renderer.value(), last.poll()), (0, None));

        renderer.signal(1);
        last.wait().unwrap();
        assert_eq!((renderer.value(), download(&read)), (3, vec![7; 4]));
    });
}

#[test]
fn in_a_shared_queue_the_signal_comes_before_the_callers_wait() {
    on_a_renderer(true, |renderer, client, device| {
        let (looping, output) = (load(client, 1, countdown()), renderer.lend(device, 0).unwrap());
        let unsubmitted = call(&looping, &[&upload(device, &[20; 4])]);
        let semaphores = renderer.semaphores(&[], &[1]);
        looping.execute(&[unsubmitted], ExecuteOptions { semaphores, ..into(&output) }).unwrap();
        renderer.wait_in_queue(1);
        assert_eq!(download(&output), [180; 4]);
    });
}

#[test]
fn failed_and_cancelled_runs_still_signal() {
    on_a_renderer(false, |renderer, client, device| {
        let endless = load(client, 1, vec![Step::Repeat { count: u64::MAX, body: vec![add(X, ONES, OUT)] }]);
        let (quick, output) = (load(client, 1, vec![add(X, ONES, OUT)]), renderer.lend(device, 0).unwrap());
        let run = |executable: &LoadedExecutable, argument: &Buffer, waits: &[u64], signal| {
            let semaphores = renderer.semaphores(waits, &[signal]);
            executable.execute(from_ref(argument), ExecuteOptions { semaphores, ..into(&output) }).unwrap();
        };
        let x = upload(device, &[1; 4]);
        run(&endless, &x, &[], 1);
        output.ready().cancel();
        expect_error(output.ready().wait(), Code::Cancelled, "cancelled");
        assert_eq!(renderer.value(), 1);

        // The call returns though its input has failed, and the value that it waits for is ours to give.
        run(&quick, &output, &[2], 3);
        assert_eq!(renderer.value(), 1);
        renderer.signal(2);
        expect_error(output.ready().wait(), Code::Cancelled, "cancelled");
        assert_eq!(renderer.value(), 3);
        run(&quick, &x, &[], 4);
        assert_eq!((download(&output), renderer.value()), (vec![2; 4], 4));
    });
}

/// Counts in `promised` the signals of the runs that were accepted.
fn frame(renderer: &Renderer, client: &Client, promised: &mut u64) -> Result<()> {
    let device = &client.devices()[0];
    let (x, y) = (renderer.lend(device, 0)?, renderer.lend(device, 16)?);
    x.write(0, &bytes_of(&[1, 0, 0, 0]))?;
    for (steps, from) in [(countdown(), &x), (vec![add(X, ONES, OUT)], &y)] {
        let executable = client.load_plan(device, plan(device, 1, steps))?;
        let semaphores = renderer.semaphores(&[*promised], &[*promised + 1]);
        executable.execute(from_ref(from), ExecuteOptions { semaphores, ..into(&y) })?;
        *promised += 1;
    }
    assert_eq!(try_download(&y)?, [4, 3, 3, 3]);
    Ok(())
}

#[test]
fn any_call_may_fail_and_every_accepted_run_signals() {
    alone(|| {
        let (renderer, mut errors) = (Renderer::new(Features::Fewest), 0);
        for index in 0.. {
            SPY.lock().calls.clear();
            SPY.lock().fault = Some((index, vk::Result::ERROR_OUT_OF_DEVICE_MEMORY));
            let mut promised = renderer.value();
            let client = renderer.client(true, Settings { loader: spy::loader("vk"), ..settings(&[]) });
            let outcome = client.and_then(|client| frame(&renderer, &client, &mut promised));
            if SPY.lock().fault.take().is_some() {
                outcome.unwrap();
                break;
            }
            let call = SPY.lock().calls[index];
            if let Err(error) = outcome {
                assert_eq!(error.code, Code::ResourceExhausted, "{call}: {error}");
                errors += 1;
            }
            assert_eq!(renderer.value(), promised, "no signal after a fault in {call}");
            assert_eq!(SPY.lock().live, 0, "a leak after a fault in {call}");
        }
        assert!(errors > 40);
    });
}
