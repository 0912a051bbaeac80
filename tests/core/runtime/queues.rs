//! The real driver dressed as a GPU with a copy engine or without, whose kernels can be held up.
//!
//! Lavapipe's one queue serves both families. What is held up reaches it later, and so is overtaken.

#![allow(unsafe_code, reason = "it stands between the library and the loader")]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::mem::ManuallyDrop;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use ash::vk::{self, Handle};
use parking_lot::Mutex;
use vkpjrt::ir::{Element, MemoryKind, TensorType};
use vkpjrt::plan::{Dispatch, Range, Space, Step};
use vkpjrt::runtime::*;

use super::common::*;
use super::disguise::disguises;
use super::handmade::*;

const COMPUTE: usize = 0;
const TRANSFER: usize = 1;
const PATIENCE: Duration = Duration::from_secs(20);

static HAS_COPY_ENGINE: AtomicBool = AtomicBool::new(false);
static REAL_QUEUE: OnceLock<vk::Queue> = OnceLock::new();
/// The family of each command pool and command buffer, by its handle.
static FAMILIES: Mutex<BTreeMap<u64, usize>> = Mutex::new(BTreeMap::new());
static QUEUES: Mutex<Queues> =
    Mutex::new(Queues { is_held: [false; 2], waiting: Vec::new(), signalled: Vec::new(), counts: [0; 2] });

struct Queues {
    is_held: [bool; 2],
    waiting: Vec<Submission>,
    /// The points of what the real queue has been given.
    signalled: Vec<(vk::Semaphore, u64)>,
    /// The submissions to each.
    counts: [usize; 2],
}

struct Submission {
    family: usize,
    commands: Vec<vk::CommandBuffer>,
    waits: Option<(vk::Semaphore, u64)>,
    signals: (vk::Semaphore, u64),
    submit: vk::PFN_vkQueueSubmit,
}

impl Queues {
    /// Passes on each submission that is first in a queue that is not held, and waits for nothing more.
    fn advance(&mut self) {
        while let Some(index) = [COMPUTE, TRANSFER].into_iter().find_map(|family| self.next(family)) {
            let Submission { commands, waits, signals, submit, .. } = self.waiting.remove(index);
            let ((awaited, from), (signalled, to)) = (waits.unzip(), ([signals.0], [signals.1]));
            let stages = waits.map(|_| vk::PipelineStageFlags::ALL_COMMANDS);
            let mut values = vk::TimelineSemaphoreSubmitInfo::default()
                .wait_semaphore_values(from.as_slice())
                .signal_semaphore_values(&to);
            let info = vk::SubmitInfo::default()
                .wait_semaphores(awaited.as_slice())
                .wait_dst_stage_mask(stages.as_slice())
                .command_buffers(&commands)
                .signal_semaphores(&signalled)
                .push_next(&mut values);
            // SAFETY: it is the library's submission, and our lock is the real queue's.
            unsafe { submit(*REAL_QUEUE.wait(), 1, &info, vk::Fence::null()) }.result().unwrap();
            self.signalled.push(signals);
        }
    }

    fn next(&self, family: usize) -> Option<usize> {
        let first = self.waiting.iter().position(|it| it.family == family && !self.is_held[family])?;
        self.waiting[first].waits.is_none_or(|point| self.signalled.contains(&point)).then_some(first)
    }
}

disguises! {
    c"vkGetDeviceProcAddr" |real, device: vk::Device, name: *const c_char| -> vk::PFN_vkVoidFunction {
        disguise(CStr::from_ptr(name), real(device, name))
    }
    c"vkGetPhysicalDeviceQueueFamilyProperties"
    |real, device: vk::PhysicalDevice, count: *mut u32, to: *mut vk::QueueFamilyProperties| -> () {
        real(device, count, to);
        if HAS_COPY_ENGINE.load(Relaxed) {
            *count = 2;
            if !to.is_null() {
                *to.add(TRANSFER) = vk::QueueFamilyProperties { queue_flags: vk::QueueFlags::TRANSFER, ..*to };
            }
        }
    }
    c"vkCreateDevice" |real, device: vk::PhysicalDevice, info: *const vk::DeviceCreateInfo, none: usize, to: usize| -> vk::Result {
        assert_eq!((*info).queue_create_info_count, 1 + u32::from(HAS_COPY_ENGINE.load(Relaxed)));
        real(device, &vk::DeviceCreateInfo { queue_create_info_count: 1, ..*info }, none, to)
    }
    c"vkGetDeviceQueue" |real, device: vk::Device, family: u32, index: u32, to: *mut vk::Queue| -> () {
        real(device, 0, index, to);
        REAL_QUEUE.get_or_init(|| *to);
        *to = vk::Queue::from_raw(family.into());
    }
    c"vkQueueWaitIdle" |real, _queue: vk::Queue| -> vk::Result {
        let _queue = QUEUES.lock();
        real(*REAL_QUEUE.wait())
    }
    c"vkCreateBuffer" |real, device: vk::Device, info: *const vk::BufferCreateInfo, none: usize, to: usize| -> vk::Result {
        assert_eq!((*info).sharing_mode == vk::SharingMode::CONCURRENT, HAS_COPY_ENGINE.load(Relaxed));
        real(device, &(*info).sharing_mode(vk::SharingMode::EXCLUSIVE), none, to)
    }
    c"vkCreateCommandPool"
    |real, device: vk::Device, info: *const vk::CommandPoolCreateInfo, none: usize, to: *mut vk::CommandPool| -> vk::Result {
        let result = real(device, &(*info).queue_family_index(0), none, to);
        FAMILIES.lock().insert((*to).as_raw(), (*info).queue_family_index as usize);
        result
    }
    c"vkAllocateCommandBuffers"
    |real, device: vk::Device, info: *const vk::CommandBufferAllocateInfo, to: *mut vk::CommandBuffer| -> vk::Result {
        let (result, family) = (real(device, info, to), FAMILIES.lock()[&(*info).command_pool.as_raw()]);
        FAMILIES.lock().insert((*to).as_raw(), family);
        result
    }
    c"vkCmdPipelineBarrier"
    |real, commands: vk::CommandBuffer, from: vk::PipelineStageFlags, to: vk::PipelineStageFlags, flags: u32, count: u32,
     barriers: usize, buffer_count: u32, buffers: usize, image_count: u32, images: usize| -> () {
        let computes = (from | to).contains(vk::PipelineStageFlags::COMPUTE_SHADER);
        assert_eq!(computes, FAMILIES.lock()[&commands.as_raw()] == COMPUTE);
        real(commands, from, to, flags, count, barriers, buffer_count, buffers, image_count, images)
    }
    c"vkQueueSubmit" |real, queue: vk::Queue, _count: u32, info: *const vk::SubmitInfo<'_>, _fence: vk::Fence| -> vk::Result {
        let (family, info) = (queue.as_raw() as usize, &*info);
        let values = &*info.p_next.cast::<vk::TimelineSemaphoreSubmitInfo>();
        let commands = std::slice::from_raw_parts(info.p_command_buffers, info.command_buffer_count as usize).to_vec();
        assert!(commands.iter().all(|commands| FAMILIES.lock()[&commands.as_raw()] == family));
        let waits = (info.wait_semaphore_count > 0).then(|| (*info.p_wait_semaphores, *values.p_wait_semaphore_values));
        let signals = (*info.p_signal_semaphores, *values.p_signal_semaphore_values);
        let mut queues = QUEUES.lock();
        queues.counts[family] += 1;
        queues.waiting.push(Submission { family, commands, waits, signals, submit: real });
        queues.advance();
        vk::Result::SUCCESS
    }
    c"vkWaitSemaphores" |real, device: vk::Device, info: *const vk::SemaphoreWaitInfo, timeout: u64| -> vk::Result {
        // The validation layer loses track of a wait that starts before its submission.
        while !QUEUES.lock().signalled.contains(&(*(*info).p_semaphores, *(*info).p_values)) {
            std::thread::sleep(Duration::from_millis(1));
        }
        real(device, info, timeout)
    }
}

/// Stops a queue until it is dropped.
struct Hold(usize);

fn hold(family: usize) -> Hold {
    QUEUES.lock().is_held[family] = true;
    Hold(family)
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut queues = QUEUES.lock();
        queues.is_held[self.0] = false;
        queues.advance();
    }
}

fn take_counts() -> [usize; 2] {
    std::mem::take(&mut QUEUES.lock().counts)
}

fn on_a_gpu(has_copy_engine: bool, test: impl FnOnce(&Client, &Device)) {
    alone_on_lavapipe(|| {
        HAS_COPY_ENGINE.store(has_copy_engine, Relaxed);
        let (client, device) = open_with(Settings { loader: loader(), ..settings(&[("staging", "true")]) });
        // After a failure, closing the client could wait for ever for work that is stuck.
        let client = ManuallyDrop::new(client);
        test(&client, &device);
        drop(ManuallyDrop::into_inner(client));
    });
}

/// Fails if the work waits for what is held up.
#[track_caller]
fn promptly<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, outcome) = channel();
    std::thread::spawn(move || sender.send(work()));
    outcome.recv_timeout(PATIENCE).unwrap()
}

fn read_later(buffer: &Buffer) -> impl FnOnce() -> Vec<u8> + use<> {
    let (sender, pieces) = channel();
    let done = buffer.read_with(move |_, piece| sender.send(piece.to_vec()).unwrap()).unwrap();
    move || done.wait().map(|()| pieces.try_iter().collect::<Vec<_>>().concat()).unwrap()
}

#[test]
fn transfers_overtake_runs() {
    on_a_gpu(true, |client, device| {
        let (increment, looping) = (load(client, 1, vec![add(X, ONES, OUT)]), load(client, 1, countdown()));
        let x = call(&increment, &[&upload(device, &[1; 4])]);
        x.ready().wait().unwrap();
        let held = hold(COMPUTE);
        // One is in the compute queue, and the other keeps the worker.
        let later = [&increment, &looping].map(|executable| call(executable, &[&x]));
        let device = device.clone();
        promptly(move || {
            assert_eq!(download(&x), [2; 4]);
            assert_eq!(download(&x.copy_to(&device, MemoryKind::PinnedHost).unwrap()), [2; 4]);
            for count in [1000, (2 << 20) + 5] {
                let values: Vec<u32> = (0..count).collect();
                let buffer = upload(&device, &values);
                assert!(read_later(&buffer)() == bytes_of(&values) && download(&buffer) == values);
            }
        });
        drop(held);
        assert_eq!(later.each_ref().map(download), [[3; 4], [6; 4]]);
    });
}

#[test]
fn a_read_waits_for_its_own_run_and_for_no_later_one() {
    on_a_gpu(true, |client, device| {
        let increment = load(client, 1, vec![add(X, ONES, OUT)]);
        let (x, held) = (upload(device, &[1; 4]), hold(COMPUTE));
        let first = call(&increment, &[&x]);
        let second = call(&increment, &[&first]);
        take_counts();
        // Nothing follows the second run, so its read can go right behind it.
        let reads = (read_later(&second), read_later(&first));
        assert_eq!(take_counts(), [1, 0]);
        drop(held);
        assert_eq!((reads.0(), reads.1()), (bytes_of(&[3; 4]), bytes_of(&[2; 4])));
        assert_eq!(take_counts(), [0, 1]);
    });
}

#[test]
fn a_run_waits_on_the_device_for_its_upload() {
    on_a_gpu(true, |client, device| {
        let increment = load(client, 1, vec![add(X, ONES, OUT)]);
        let held = hold(TRANSFER);
        take_counts();
        let sum = call(&increment, &[&upload(device, &[41; 4])]);
        assert_eq!((take_counts(), QUEUES.lock().waiting.len()), ([1, 1], 2));
        drop(held);
        assert_eq!(download(&sum), [42; 4]);
    });
}

#[test]
fn small_uploads_share_a_submission() {
    on_a_gpu(true, |client, device| {
        let sum = load(client, 2, vec![add(X, Y, OUT)]);
        let uploads = || (0..50).map(|value| upload(device, &[value; 4])).collect::<Vec<_>>();
        let held = hold(TRANSFER);
        take_counts();
        let needed = uploads();
        assert_eq!(take_counts(), [0, 1]);
        let total = call(&sum, &[&needed[20], &needed[49]]);
        assert_eq!(take_counts(), [1, 1]);
        // Nothing needs these, so they go when the queue has caught up.
        let idle = uploads();
        drop(held);
        let (sender, outcome) = channel();
        idle[49].ready().on_ready(move |outcome| sender.send(outcome).unwrap());
        outcome.recv_timeout(PATIENCE).unwrap().unwrap();
        assert_eq!(take_counts(), [0, 1]);
        assert_eq!(download(&total), [69; 4]);
        assert!((0..).zip(&idle).all(|(value, buffer)| download(buffer) == [value; 4]));
    });
}

#[test]
fn small_reads_share_a_submission() {
    on_a_gpu(true, |client, device| {
        let results = (0..10).map(|index| Range { space: Space::Result(index), ..OUT });
        let sources = std::iter::once(X).chain(results.clone());
        let steps = sources.zip(results).flat_map(|(from, to)| [add(from, ONES, to), Step::Barrier]);
        let mut counting = plan(device, 1, steps.collect());
        counting.signature.results = vec![counting.signature.results[0].clone(); 10];
        let (counting, x) = (client.load_plan(device, counting).unwrap(), upload(device, &[0; 4]));
        x.ready().wait().unwrap();

        let held = hold(COMPUTE);
        let results = counting.execute(&[x], Default::default()).unwrap().results;
        // The submissions of reads of them all, which are asked for while a queue is held.
        let read_all = |held: Hold| {
            take_counts();
            let reads: Vec<_> = results.iter().map(read_later).collect();
            drop(held);
            assert!((1..).zip(reads).all(|(value, read)| read() == bytes_of(&[value; 4])));
            take_counts()
        };
        assert_eq!(read_all(held), [1, 1]);
        assert_eq!(read_all(hold(TRANSFER)), [0, 2]);
    });
}

#[test]
fn a_callback_can_wait_for_the_batch_behind_its_transfer() {
    on_a_gpu(true, |_, device| {
        let (held, (give, given), (sender, outcome)) = (hold(TRANSFER), channel::<Event>(), channel());
        upload(device, &[1; 4]).ready().on_ready(move |_| sender.send(given.recv().unwrap().wait()).unwrap());
        give.send(upload(device, &[2; 4]).ready()).unwrap();
        assert_eq!(take_counts(), [0, 1]);
        drop(held);
        outcome.recv_timeout(PATIENCE).unwrap().unwrap();
    });
}

#[test]
fn a_full_batch_is_submitted_at_once() {
    on_a_gpu(true, |_, device| {
        let (values, held) = (vec![5; 1 << 18], hold(TRANSFER));
        take_counts();
        (0..12).for_each(|_| drop(upload(device, &values)));
        assert_eq!(take_counts(), [0, 2]);
        drop(held);
    });
}

#[test]
fn a_donation_spares_a_buffer_that_is_being_read() {
    on_a_gpu(true, |client, device| {
        let (increment, x) = (load_donating(client, 1, vec![add(OUT, ONES, OUT)]), upload(device, &[1; 4]));
        x.ready().wait().unwrap();
        let held = hold(TRANSFER);
        let read = read_later(&x);
        let sum = call(&increment, &[&x]);
        sum.ready().wait().unwrap();
        drop(held);
        assert_eq!((read(), download(&sum)), (bytes_of(&[1; 4]), vec![2; 4]));
    });
}

#[test]
fn a_callback_can_read_a_later_result() {
    on_a_gpu(true, |client, device| {
        let (increment, x) = (load(client, 1, vec![add(X, ONES, OUT)]), upload(device, &[1; 4]));
        let (held, (sender, read)) = (hold(COMPUTE), channel());
        let [first, second, _third] = [(); 3].map(|()| call(&increment, &[&x]));
        first.ready().on_ready(move |_| sender.send(download(&second)).unwrap());
        drop(held);
        assert_eq!(read.recv_timeout(PATIENCE).unwrap(), [2; 4]);
    });
}

#[test]
fn zeros_are_made_on_the_device() {
    on_a_gpu(true, |_, device| {
        let ty = TensorType::new(Element::Bool, &[(9 << 20) + 1]);
        let ones = vec![1; ty.bytes() as usize];
        let dirty =
            Buffer::from_host(device, MemoryKind::Device, ty.clone(), HostArray::dense(&ones)).unwrap();
        let address = dirty.ready().wait().and_then(|()| dirty.address()).unwrap();
        drop(dirty);
        take_counts();
        let zeros = Buffer::zeroed(device, MemoryKind::Device, ty).unwrap();
        // Staging would take two pieces.
        assert_eq!((take_counts(), zeros.address().unwrap()), ([0, 1], address));
        assert!(zeros.to_vec().unwrap().iter().all(|&byte| byte == 0));
    });
}

#[test]
fn on_one_queue_a_read_waits_for_two_submissions_at_most() {
    on_a_gpu(false, |client, device| {
        let Step::Dispatch(dispatch) = add(X, ONES, OUT) else { unreachable!() };
        let long = load(client, 1, vec![Step::Dispatch(Dispatch { nanoseconds: 1 << 30, ..dispatch })]);
        let (x, small) = (upload(device, &[1; 4]), upload(device, &[7; 4]));
        let large = upload(device, &vec![7; (2 << 20) + 1]);
        large.ready().wait().unwrap();
        let held = hold(COMPUTE);
        take_counts();
        let last = (0..20).fold(x, |value, _| call(&long, &[&value]));
        let reads = (read_later(&small), read_later(&large));
        // The reads have three pieces in all, and nothing more arrives while the queue stands still.
        let start = Instant::now();
        while QUEUES.lock().counts[COMPUTE] < 5 && start.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(1));
        }
        std::thread::sleep(Duration::from_millis(200));
        assert_eq!(take_counts(), [2 + 3, 0]);
        drop(held);
        assert!(reads.0() == bytes_of(&[7; 4]) && reads.1() == bytes_of(&vec![7; (2 << 20) + 1]));
        assert_eq!(download(&last), [21; 4]);
    });
}
