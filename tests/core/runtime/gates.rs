//! How often the host takes part in large loops and branches, and the barriers that indirect dispatches get.

#![allow(unsafe_code, reason = "it stands between the library and the loader")]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};

use ash::vk;
use parking_lot::Mutex;
use vkpjrt::plan::Step;
use vkpjrt::runtime::*;

use super::common::*;
use super::disguise::disguises;
use super::spy::SPY;

const LENGTH: usize = 1 << 17;
const ARRAY: &str = "tensor<131072xui32>";

/// Gives `%trip`, which equals `%i`. It depends on an element of `%x`, so the loop cannot run in cohorts.
fn trip_by_way_of_the_array() -> String {
    format!(
        "%head = stablehlo.slice %x [0:1] : ({ARRAY}) -> tensor<1xui32>
         %first = stablehlo.reshape %head : (tensor<1xui32>) -> tensor<ui32>
         %trip = stablehlo.clamp %i, %first, %i : tensor<ui32>"
    )
}

/// `body` gives `%next` from the array `%x`, the trip `%i` and `%one`. The loop makes `%n[0]` trips unless `limit` is a number.
pub fn looping(limit: Option<u32>, body: &str) -> String {
    let (find_trip, trip) =
        if limit.is_some() { (String::new(), "%i") } else { (trip_by_way_of_the_array(), "%trip") };
    let limit = limit.map_or("stablehlo.reshape %n : (tensor<1xui32>) -> tensor<ui32>".into(), |count| {
        format!("stablehlo.constant dense<{count}> : tensor<ui32>")
    });
    format!(
        "func.func @main(%n: tensor<1xui32>, %start: {ARRAY}) -> {ARRAY} {{
           %limit = {limit}
           %zero = stablehlo.constant dense<0> : tensor<ui32>
           %end:2 = stablehlo.while(%i = %zero, %x = %start) : tensor<ui32>, {ARRAY}
           cond {{
             {find_trip}
             %more = stablehlo.compare LT, {trip}, %limit : (tensor<ui32>, tensor<ui32>) -> tensor<i1>
             stablehlo.return %more : tensor<i1>
           }} do {{
             %one = stablehlo.constant dense<1> : tensor<ui32>
             %ones = stablehlo.constant dense<1> : {ARRAY}
             {body}
             %j = stablehlo.add %i, %one : tensor<ui32>
             stablehlo.return %j, %next : tensor<ui32>, {ARRAY}
           }}
           return %end#1 : {ARRAY}
         }}"
    )
}

pub fn increment() -> String {
    format!("%next = stablehlo.add %x, %ones : {ARRAY}")
}

/// Adds one on odd trips.
fn increment_in_a_branch() -> String {
    let find_trip = trip_by_way_of_the_array();
    format!(
        r#"{find_trip}
           %odd = stablehlo.and %trip, %one : tensor<ui32>
           %index = stablehlo.convert %odd : (tensor<ui32>) -> tensor<i32>
           %next = "stablehlo.case"(%index) ({{ stablehlo.return %x : {ARRAY} }}, {{
             %sum = stablehlo.add %x, %ones : {ARRAY}
             stablehlo.return %sum : {ARRAY}
           }}) : (tensor<i32>) -> {ARRAY}"#
    )
}

/// Runs such a loop on zeros, finds this sum in every element, and gives the run's submissions.
#[track_caller]
pub fn submissions(executable: &LoadedExecutable, trips: u32, sum: u32) -> usize {
    let device = executable.device();
    let arguments = [upload(device, &[trips]), upload(device, &vec![0; LENGTH])];
    arguments.iter().for_each(|argument| argument.ready().wait().unwrap());
    SPY.lock().calls.clear();
    let result = call(executable, &arguments.each_ref());
    result.ready().wait().unwrap();
    let count = SPY.lock().calls.iter().filter(|&&call| call == "vkQueueSubmit").count();
    assert!(download(&result).iter().all(|&element| element == sum));
    count
}

enum Recorded {
    Dispatch,
    Indirect,
    Barrier { reaches_indirect_reads: bool },
}

static RECORDED: Mutex<Vec<Recorded>> = Mutex::new(Vec::new());

disguises! {
    c"vkGetDeviceProcAddr" |real, device: vk::Device, name: *const c_char| -> vk::PFN_vkVoidFunction {
        disguise(CStr::from_ptr(name), real(device, name))
    }
    c"vkCmdDispatch" |real, commands: vk::CommandBuffer, x: u32, y: u32, z: u32| -> () {
        RECORDED.lock().push(Recorded::Dispatch);
        real(commands, x, y, z)
    }
    c"vkCmdDispatchIndirect" |real, commands: vk::CommandBuffer, buffer: vk::Buffer, offset: u64| -> () {
        RECORDED.lock().push(Recorded::Indirect);
        real(commands, buffer, offset)
    }
    c"vkCmdPipelineBarrier"
    |real, commands: vk::CommandBuffer, from: u32, to: vk::PipelineStageFlags, flags: u32, count: u32,
     memory: *const vk::MemoryBarrier, buffer_count: u32, buffers: usize, image_count: u32, images: usize| -> () {
        let reaches_indirect_reads = to.contains(vk::PipelineStageFlags::DRAW_INDIRECT)
            && (*memory).dst_access_mask.contains(vk::AccessFlags::INDIRECT_COMMAND_READ);
        RECORDED.lock().push(Recorded::Barrier { reaches_indirect_reads });
        real(commands, from, to, flags, count, memory, buffer_count, buffers, image_count, images)
    }
}

fn with_gpu_kernels(test: impl FnOnce(&Client)) {
    alone_on_lavapipe(|| {
        test(&open_with(Settings { loader: loader(), ..settings(&[("schedule", "gpu")]) }).0)
    });
}

#[test]
fn a_loop_makes_many_trips_for_each_submission_and_skips_few() {
    with_gpu_kernels(|client| {
        let executable = compile(client, &looping(None, &increment()));
        assert_eq!([0, 1, 5].map(|trips| submissions(&executable, trips, trips)), [1; 3]);
        let counts = [150, 1000].map(|trips| submissions(&executable, trips, trips));
        assert!((3..=6).contains(&counts[0]) && (6..=12).contains(&counts[1]), "{counts:?}");
    });
}

#[test]
fn branches_need_no_read_back() {
    with_gpu_kernels(|client| {
        assert_eq!(submissions(&compile(client, &looping(Some(60), &increment_in_a_branch())), 0, 30), 1);
        let count = submissions(&compile(client, &looping(None, &increment_in_a_branch())), 100, 50);
        assert!(count <= 8, "{count}");
    });
}

/// The validation layer does not see what kernels write through addresses.
#[test]
fn a_barrier_brings_each_decision_to_the_indirect_dispatches() {
    with_gpu_kernels(|client| {
        submissions(&compile(client, &looping(Some(10), &increment_in_a_branch())), 0, 5);
        let (mut is_visible, mut indirect) = (false, 0);
        // Here the last direct dispatch before an indirect one is the one that decides.
        for command in RECORDED.lock().iter() {
            match command {
                Recorded::Dispatch => is_visible = false,
                Recorded::Barrier { reaches_indirect_reads } => is_visible |= reaches_indirect_reads,
                Recorded::Indirect => {
                    assert!(is_visible);
                    indirect += 1;
                }
            }
        }
        assert!(indirect >= 10);
    });
}

#[test]
fn a_gated_dispatch_of_many_seconds_runs_in_slices() {
    fn lengthen(steps: &mut [Step]) {
        for step in steps {
            match step {
                Step::Dispatch(it) if it.gate.is_some() && it.workgroups[0] > 8 => {
                    it.nanoseconds = 400_000_000
                }
                _ => step.blocks_mut().into_iter().for_each(|block| lengthen(block)),
            }
        }
    }
    with_gpu_kernels(|client| {
        let mut plan = compile(client, &looping(None, &increment())).plan().clone();
        lengthen(&mut plan.steps);
        let executable = client.load_plan(&client.devices()[0], plan).unwrap();
        assert!(submissions(&executable, 0, 0) <= 3);
        assert!(submissions(&executable, 3, 3) >= 3 * 4);
    });
}
