//! The real driver dressed as a small GPU, whose clock gives each workgroup the time that a test chooses.

#![allow(unsafe_code, reason = "it stands between the library and the loader")]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};

use ash::vk;
use parking_lot::Mutex;
use vkpjrt::ir::{Element, MemoryKind, TensorType};
use vkpjrt::plan::{Dispatch, Step};
use vkpjrt::runtime::*;

use super::common::*;
use super::disguise::disguises;
use super::gates::{increment, looping, submissions};
use super::handmade::*;

const MILLISECOND: u64 = 1_000_000;

struct Clock {
    workgroup_nanoseconds: u64,
    /// Whether dispatches are only counted, for work that lavapipe would take minutes over.
    skips_work: bool,
    /// The workgroups in each command buffer, and the buffer that writes each pool of timestamps.
    workgroups: BTreeMap<vk::CommandBuffer, u64>,
    writers: BTreeMap<vk::QueryPool, vk::CommandBuffer>,
    /// How long each submission lasted, in nanoseconds.
    submissions: Vec<u64>,
}

static CLOCK: Mutex<Clock> = Mutex::new(Clock {
    workgroup_nanoseconds: 0,
    skips_work: false,
    workgroups: BTreeMap::new(),
    writers: BTreeMap::new(),
    submissions: Vec::new(),
});

impl Clock {
    fn nanoseconds(&self, commands: &vk::CommandBuffer) -> u64 {
        self.workgroups[commands] * self.workgroup_nanoseconds
    }
}

/// Returns whether the driver is to get the dispatch.
fn record(commands: vk::CommandBuffer, workgroups: u32) -> bool {
    let mut clock = CLOCK.lock();
    *clock.workgroups.get_mut(&commands).unwrap() += u64::from(workgroups);
    !clock.skips_work
}

disguises! {
    c"vkGetDeviceProcAddr" |real, device: vk::Device, name: *const c_char| -> vk::PFN_vkVoidFunction {
        disguise(CStr::from_ptr(name), real(device, name))
    }
    c"vkGetPhysicalDeviceProperties" |real, device: vk::PhysicalDevice, to: *mut vk::PhysicalDeviceProperties| -> () {
        real(device, to);
        (*to).device_type = vk::PhysicalDeviceType::INTEGRATED_GPU;
    }
    c"vkBeginCommandBuffer" |real, commands: vk::CommandBuffer, info: usize| -> vk::Result {
        CLOCK.lock().workgroups.insert(commands, 0);
        real(commands, info)
    }
    c"vkCmdDispatch" |real, commands: vk::CommandBuffer, x: u32, y: u32, z: u32| -> () {
        if record(commands, x * y * z) {
            real(commands, x, y, z)
        }
    }
    c"vkCmdDispatchBase" |real, commands: vk::CommandBuffer, left: u32, top: u32, front: u32, x: u32, y: u32, z: u32| -> () {
        if record(commands, x * y * z) {
            real(commands, left, top, front, x, y, z)
        }
    }
    c"vkCmdDispatchIndirect" |real, commands: vk::CommandBuffer, buffer: vk::Buffer, offset: u64| -> () {
        // The gate is taken to be open, for one workgroup.
        record(commands, 1);
        real(commands, buffer, offset)
    }
    c"vkCmdWriteTimestamp" |real, commands: vk::CommandBuffer, stage: u32, pool: vk::QueryPool, index: u32| -> () {
        CLOCK.lock().writers.insert(pool, commands);
        real(commands, stage, pool, index)
    }
    c"vkGetQueryPoolResults"
    |real, device: vk::Device, pool: vk::QueryPool, first: u32, count: u32, size: usize, to: *mut [u64; 2], stride: u64, flags: u32| -> vk::Result {
        let result = real(device, pool, first, count, size, to, stride, flags);
        let clock = CLOCK.lock();
        *to = [7, 7 + clock.nanoseconds(&clock.writers[&pool])];
        result
    }
    c"vkQueueSubmit" |real, queue: vk::Queue, count: u32, info: *const vk::SubmitInfo, fence: vk::Fence| -> vk::Result {
        let buffers = std::slice::from_raw_parts((*info).p_command_buffers, (*info).command_buffer_count as usize);
        let mut clock = CLOCK.lock();
        let nanoseconds = buffers.iter().map(|commands| clock.nanoseconds(commands)).sum();
        clock.submissions.push(nanoseconds);
        drop(clock);
        real(queue, count, info, fence)
    }
}

fn on_a_small_gpu(test: impl FnOnce(&Client)) {
    alone_on_lavapipe(|| test(&open_with(Settings { loader: loader(), ..settings(&[]) }).0));
}

/// Each workgroup is estimated at 25 microseconds.
fn long_dispatch(client: &Client) -> Numbering {
    Numbering::load(client, [40, 100, 4], 400 * MILLISECOND)
}

/// The longest submission of a run, in milliseconds, on a device this many times slower than estimated.
fn longest(slowdown: f64, run: impl FnOnce()) -> u64 {
    CLOCK.lock().workgroup_nanoseconds = (25_000.0 * slowdown) as u64;
    run();
    CLOCK.lock().submissions.drain(..).max().unwrap() / MILLISECOND
}

#[test]
fn submissions_start_short_and_settle_near_fifty_milliseconds() {
    on_a_small_gpu(|client| {
        let dispatch = long_dispatch(client);
        let runs = |slowdown| [(); 4].map(|()| longest(slowdown, || dispatch.check()));
        assert_eq!(runs(1.0), [20, 40, 40, 40]);
        assert_eq!(runs(25.0), [1000, 50, 50, 50]);
        assert_eq!(runs(0.5), [1, 4, 16, 48]);
    });
}

#[test]
fn a_first_run_is_cut_by_the_size_of_the_gpu_and_the_element_type() {
    alone_on_lavapipe(|| {
        CLOCK.lock().skips_work = true;
        // For a product of 137 GFLOP.
        let submissions = |profile, element| {
            let (client, device) =
                open_with(Settings { loader: loader(), ..settings(&[("profile", profile)]) });
            let ty = TensorType::new(element, &[4096, 4096]);
            let square = compile(
                &client,
                &format!(
                    "func.func @main(%x: {ty}) -> {ty} {{
                       %y = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] : ({ty}, {ty}) -> {ty}
                       return %y : {ty}
                     }}"
                ),
            );
            let x = Buffer::zeroed(&device, MemoryKind::Device, ty).unwrap();
            CLOCK.lock().submissions.clear();
            call(&square, &[&x]).ready().wait().unwrap();
            CLOCK.lock().submissions.len()
        };
        assert_eq!(submissions("h100", Element::F32), 1);
        // An RX 580 needs 35 milliseconds for it, and sixteen times that in f64.
        let (single, double) =
            (submissions("polaris10", Element::F32), submissions("polaris10", Element::F64));
        assert!((2..14).contains(&single) && double >= 28, "{single} and {double}");
    });
}

#[test]
fn a_new_program_starts_from_what_the_device_has_shown() {
    on_a_small_gpu(|client| {
        longest(20.0, || long_dispatch(client).check());
        assert_eq!(longest(20.0, || long_dispatch(client).check()), 20);
    });
}

#[test]
fn few_workgroups_are_sliced_too() {
    on_a_small_gpu(|client| {
        let units = client.devices()[0].target().costs.compute_units;
        let dispatch = Numbering::load(client, [20 * units, 1, 1], 400 * MILLISECOND);
        assert_eq!(longest(800.0 / f64::from(units), || dispatch.check()), 20);
    });
}

#[test]
fn the_trips_of_a_loop_are_regrouped() {
    on_a_small_gpu(|client| {
        let Step::Dispatch(trip) = add(OUT, ONES, OUT) else { unreachable!() };
        let body = vec![Step::Dispatch(Dispatch { nanoseconds: MILLISECOND, ..trip })];
        let looping = load_donating(client, 1, vec![Step::Repeat { count: 100, body }]);
        let run = || assert_eq!(download(&call(&looping, &[&upload(looping.device(), &[0; 4])])), [100; 4]);
        // Each trip takes 12 milliseconds.
        assert_eq!([(); 3].map(|()| longest(480.0, run)), [228, 48, 48]);
    });
}

#[test]
fn batches_of_gated_trips_follow_the_device_s_pace() {
    on_a_small_gpu(|client| {
        let mut plan = compile(client, &looping(None, &increment())).plan().clone();
        let Some(Step::Batches { body, .. }) = plan.steps.last_mut() else { panic!("{plan}") };
        for step in body {
            if let Step::Dispatch(dispatch) = step {
                dispatch.nanoseconds = MILLISECOND / 4;
            }
        }
        let executable = client.load_plan(&client.devices()[0], plan).unwrap();
        let run = |slowdown: f64| longest(10.0 * slowdown, || _ = submissions(&executable, 200, 200));
        // A quick batch may have skipped its trips, so it does not raise the limit.
        let quick = [(); 3].map(|()| run(1.0));
        assert!(quick.iter().all(|longest| (10..=20).contains(longest)), "{quick:?}");
        let slow = [(); 3].map(|()| run(10.0));
        assert!(slow[0] > 100 && slow[1..].iter().all(|longest| (20..=50).contains(longest)), "{slow:?}");
    });
}
