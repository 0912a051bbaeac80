//! Fails each Vulkan call of a whole session in turn.

#![expect(clippy::print_stdout, reason = "reports how many faults were injected")]

use ash::vk;
use vkpjrt::error::{Code, Result};
use vkpjrt::ir::MemoryKind;
use vkpjrt::runtime::*;

use super::common::*;
use super::handmade::*;
use super::spy::{self, SPY};

fn open_spied(changes: &[(&str, &str)]) -> Result<Client> {
    Client::new(Settings { loader: spy::loader("vk"), ..settings(changes) })
}

/// Compiles, maps, uploads, runs with and without host steps, and reads.
fn work(client: &Client, weights: &Weights) -> Result<()> {
    let device = &client.devices()[0];
    let compiled = client.compile(device, adder(5).into(), &CompileOptions::default())?;
    let looping = client.load_plan(device, plan(device, 1, countdown()))?;
    let mapped = compiled.execute(&[Buffer::from_weights(device, weights, "w")?], Default::default())?;
    let counted = looping.execute(&[try_upload(device, &[1, 0, 0, 0])?], Default::default())?;
    let sum = compiled.execute(&counted.results, Default::default())?;
    assert_eq!(try_download(&sum.results[0])?, [8, 7, 7, 7]);
    assert_eq!(try_download(&mapped.results[0])?, [6, 7, 8, 9]);
    // The long run's array is staged in two pieces.
    let bytes = vec![3; scale(16, 9 << 20) as usize];
    let array =
        Buffer::from_host(device, MemoryKind::Device, words(bytes.len() / 4), HostArray::dense(&bytes))?;
    assert!(array.to_vec()? == bytes);
    Ok(())
}

/// The session must make each of the `expected` calls.
pub fn fail_each_call(open: impl Fn() -> Result<Client>, expected: &[&str]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    write_safetensors(file.path(), 0, &[("w", "U32", &[4], &bytes_of(&[1, 2, 3, 4]))]);
    let weights = Weights::open(file.path()).unwrap();
    let (mut injected, mut errors) = (0, 0);
    for fault in [vk::Result::ERROR_OUT_OF_DEVICE_MEMORY, vk::Result::ERROR_DEVICE_LOST] {
        for index in 0.. {
            SPY.lock().calls.clear();
            SPY.lock().fault = Some((index, fault));
            let client = open();
            let outcome = client.clone().and_then(|client| work(&client, &weights));
            if SPY.lock().fault.take().is_some() {
                outcome.unwrap();
                let calls = SPY.lock().calls.clone();
                assert!(expected.iter().all(|call| calls.contains(call)), "{calls:?}");
                break;
            }
            let call = SPY.lock().calls[index];
            if let Err(error) = &outcome {
                assert!(matches!(error.code, Code::ResourceExhausted | Code::Unavailable), "{call}: {error}");
            }
            let is_lost = call == "vkWaitSemaphores"
                || (call == "vkQueueSubmit" && fault == vk::Result::ERROR_DEVICE_LOST);
            match client.map(|client| work(&client, &weights)) {
                Ok(again) if is_lost => assert!(again.unwrap_err().message.contains("has stopped"), "{call}"),
                Ok(again) => again.unwrap_or_else(|error| panic!("after a fault in {call}: {error}")),
                Err(_) => {}
            }
            assert_eq!(SPY.lock().live, 0, "a leak after a fault in {call}");
            (injected, errors) = (injected + 1, errors + usize::from(outcome.is_err()));
        }
    }
    println!("{injected} faults injected, of which {errors} gave an error and the rest the right result");
    assert!(errors > 80);
}

#[test]
fn any_call_may_fail_on_unified_memory() {
    alone(|| fail_each_call(|| open_spied(&[]), &["vkCreateComputePipelines", "vkQueueSubmit"]));
}

#[test]
fn any_call_may_fail_with_staging() {
    alone(|| fail_each_call(|| open_spied(&[("staging", "true")]), &["vkMapMemory"]));
}

#[test]
fn any_call_may_fail_while_tracing() {
    alone(|| {
        let trace = tempfile::NamedTempFile::new().unwrap();
        let open = || open_spied(&[("trace", trace.path().to_str().unwrap())]);
        fail_each_call(open, &["vkCreateQueryPool", "vkGetQueryPoolResults"]);
    });
}

#[test]
fn a_lost_device_fails_everything_after_it() {
    alone(|| {
        let client = open_spied(&[]).unwrap();
        let increment = load(&client, 1, vec![add(X, ONES, OUT)]);
        let x = upload(&client.devices()[0], &[1; 4]);
        (0..2).for_each(|_| assert_eq!(download(&call(&increment, &[&x])), [2; 4]));
        std::thread::sleep(std::time::Duration::from_millis(100));
        // A warm run's first call is its submission.
        SPY.lock().calls.clear();
        SPY.lock().fault = Some((0, vk::Result::ERROR_DEVICE_LOST));
        expect_error(
            call(&increment, &[&x]).to_vec(),
            Code::Unavailable,
            "vkQueueSubmit gave VK_ERROR_DEVICE_LOST",
        );
        expect_error(increment.execute(&[x], Default::default()), Code::Unavailable, "create a new client");
    });
}
