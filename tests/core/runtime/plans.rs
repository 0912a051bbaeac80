//! Each kind of step, and what running a plan costs.

use std::sync::Arc;

use parking_lot::Mutex;
use vkpjrt::error::{Code, Result};
use vkpjrt::plan::{Range, Step};
use vkpjrt::runtime::*;

use super::common::*;
use super::handmade::*;
use super::spy::{self, SPY};

#[test]
fn queued_runs_share_nothing_that_changes() {
    on_both_paths(|client, device| {
        let steps = vec![add(X, Y, TEMPORARY), Step::Barrier, add(TEMPORARY, ONES, TEMPORARY), Step::Barrier];
        let executable = load(client, 2, [steps, vec![copy(TEMPORARY, OUT)]].concat());
        let y = upload(device, &[0, 10, 20, 30]);
        let results: Vec<_> =
            (0..100).map(|run| call(&executable, &[&upload(device, &[run; 4]), &y])).collect();
        for (run, result) in (0..).zip(&results) {
            assert_eq!(download(result), [run + 1, run + 11, run + 21, run + 31]);
        }
        results.iter().for_each(|result| result.ready().wait().unwrap());
        let statistics = executable.statistics();
        assert_eq!((statistics.queued, statistics.in_flight, statistics.done), (100, 0, 100));
        assert!(!statistics.device_time.is_zero());
    });
}

#[test]
fn a_steady_state_allocates_no_vulkan_memory() {
    let (client, device) = open(&[]);
    let executable = load(&client, 1, countdown());
    let run = || assert_eq!(download(&call(&executable, &[&upload(&device, &[2, 0, 0, 0])])), [6, 4, 4, 4]);
    (0..3).for_each(|_| run());
    let before = device.memory_statistics();
    (0..50).for_each(|_| run());
    let after = device.memory_statistics();
    assert!(after.allocations >= before.allocations + 150);
    assert_eq!(after.vulkan_allocations, before.vulkan_allocations);
}

#[test]
fn repeats_make_exactly_their_trips() {
    let (client, device) = open(&[]);
    let x = upload(&device, &[0, 1, 2, 3]);
    let increment = || vec![add(OUT, ONES, OUT)];
    // Around the size of one command buffer, and past what the caller's thread submits.
    for count in [0, 1, 1023, 1024, 2050, scale(17_000, 1_000_000)] {
        let executable =
            load(&client, 1, vec![copy(X, OUT), Step::Repeat { count: count.into(), body: increment() }]);
        assert_eq!(download(&call(&executable, &[&x])), [count, count + 1, count + 2, count + 3]);
    }
    let inner = Step::Repeat { count: 1030, body: increment() };
    let nested = load(&client, 1, vec![copy(X, OUT), Step::Repeat { count: 2, body: vec![inner] }]);
    assert_eq!(download(&call(&nested, &[&x])), [2060, 2061, 2062, 2063]);
}

#[test]
fn a_dispatch_of_many_seconds_runs_in_slices() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (client, device) = open(&[("trace", file.path().to_str().unwrap()), ("guards", "true")]);
    let workgroups = [2 * device.target().costs.compute_units + 1, 3, 2];
    Numbering::load(&client, workgroups, u64::MAX).check();
    // No slice has more than one workgroup for each compute unit.
    assert_eq!(std::fs::read_to_string(file.path()).unwrap().matches("\"number\"").count(), 18);
}

#[test]
fn other_buffers_for_a_copy_leave_the_dispatches_recorded() {
    alone(|| {
        let (client, device) = open_with(Settings { loader: spy::loader("vkCmd"), ..settings(&[]) });
        let increments = Step::Repeat { count: 100, body: vec![add(OUT, ONES, OUT)] };
        let executable = load(&client, 1, vec![copy(X, OUT), increments]);
        let mut held = Vec::new();
        for value in 0..3 {
            let x = upload(&device, &[value; 4]);
            let result = call(&executable, &[&x]);
            assert_eq!(download(&result), [value + 100; 4]);
            held.push([x, result]);
        }
        assert_eq!(SPY.lock().calls.iter().filter(|&&call| call == "vkCmdDispatch").count(), 100);
    });
}

#[test]
fn loops_and_branches_read_the_device_s_values() {
    on_both_paths(|client, device| {
        let executable = load(client, 1, countdown());
        for trips in [0, 1, 9] {
            let expected = [3 * trips, 2 * trips + 1, 2 * trips, 2 * trips];
            assert_eq!(download(&call(&executable, &[&upload(device, &[trips, 1, 0, 0])])), expected);
        }
        let branches = vec![vec![copy(ONES, OUT)], vec![add(ONES, ONES, OUT)], vec![copy(X, OUT)]];
        let case = Step::Case { index: Range { size: 4, ..TEMPORARY }, branches };
        let executable = load(client, 1, vec![add(X, MINUS_ONES, TEMPORARY), case]);
        for (x, expected) in [(1, 1), (2, 2), (3, 3), (70, 70), (0, 0)] {
            assert_eq!(download(&call(&executable, &[&upload(device, &[x; 4])])), [expected; 4]);
        }
    });
}

/// Gives back what it was sent, reversed.
#[derive(Default)]
struct Mirror(Mutex<Vec<u8>>);

impl HostCallbacks for Mirror {
    fn send(&self, channel: i64, data: &[u8]) -> Result<()> {
        assert_eq!(channel, 7);
        *self.0.lock() = data.rchunks(4).flatten().copied().collect();
        Ok(())
    }

    fn receive(&self, channel: i64, data: &mut [u8]) -> Result<()> {
        assert_eq!(channel, 8);
        data.copy_from_slice(&self.0.lock());
        Ok(())
    }
}

#[test]
fn host_callbacks_send_and_receive() {
    on_both_paths(|client, device| {
        let (send, receive) =
            (Step::Send { channel: 7, data: TEMPORARY }, Step::Receive { channel: 8, data: TEMPORARY });
        let executable =
            load(client, 1, vec![add(X, ONES, TEMPORARY), send, receive, add(TEMPORARY, X, OUT)]);
        let arguments = [upload(device, &[1, 20, 300, 4000])];
        let mirror = Arc::new(Mirror::default());
        let options = ExecuteOptions { callbacks: Some(mirror.clone()), ..Default::default() };
        assert_eq!(
            download(&executable.execute(&arguments, options).unwrap().results[0]),
            [4002, 321, 321, 4002]
        );
        assert_eq!(Arc::strong_count(&mirror), 1);
        expect_error(call(&executable, &[&arguments[0]]).to_vec(), Code::InvalidArgument, "channel 7");
    });
}

#[test]
fn guards_catch_a_kernel_that_writes_past_its_buffer() {
    let (client, device) = open(&[("guards", "true")]);
    let Step::Dispatch(mut dispatch) = add(X, X, OUT) else { unreachable!() };
    dispatch.workgroups[0] = 2;
    let result = call(&load(&client, 1, vec![Step::Dispatch(dispatch)]), &[&upload(&device, &[1; 4])]);
    expect_error(result.ready().wait(), Code::Internal, "wrote outside a buffer of 16 bytes");
}

#[test]
fn a_plan_may_not_write_its_arguments_or_leave_its_memory() {
    let (client, device) = open(&[]);
    for step in [add(ONES, ONES, X), copy(X, ONES), copy(X, Range { offset: 16, ..OUT }), add(X, Y, OUT)] {
        expect_error(client.load_plan(&device, plan(&device, 1, vec![step])), Code::Internal, "may not");
    }
}

#[test]
fn wrong_arguments_are_named() {
    let ((client, device), (_, other)) = (open(&[]), open(&[]));
    let executable = load(&client, 1, vec![copy(X, OUT)]);
    let run = |arguments: &[Buffer]| executable.execute(arguments, ExecuteOptions::default());
    expect_error(run(&[]), Code::InvalidArgument, "takes 1 arguments, but got 0");
    expect_error(run(&[upload(&device, &[1])]), Code::InvalidArgument, "it is tensor<1xui32>, but");
    expect_error(run(&[upload(&other, &[1; 4])]), Code::InvalidArgument, "of another client");
    let deleted = upload(&device, &[1; 4]);
    deleted.delete();
    expect_error(run(&[deleted]), Code::InvalidArgument, "deleted");
}

#[test]
fn the_trace_has_each_dispatch() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (client, device) = open(&[("trace", file.path().to_str().unwrap())]);
    let mut steps = countdown();
    // The copies on either side part these from the rest of their segment.
    steps.splice(1..1, (0..20).flat_map(|_| [add(X, X, TEMPORARY), Step::Barrier]));
    assert_eq!(download(&call(&load(&client, 1, steps), &[&upload(&device, &[2; 4])])), [6; 4]);
    let events: Vec<serde_json::Value> =
        serde_json::from_slice(&std::fs::read(file.path()).unwrap()).unwrap();
    let times: Vec<_> =
        events.iter().filter(|it| it["name"] == "add").map(|it| it["dur"].as_f64().unwrap()).collect();
    assert_eq!(times.len(), 26);
    assert!((1e-3..60e6).contains(&times.iter().sum::<f64>()), "{times:?}");
}
