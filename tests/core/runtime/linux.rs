//! What only Linux lets a test see or do: list threads, count memory, and fork.

#![expect(clippy::print_stdout, reason = "reports the memory that was measured")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::any::Any;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use vkpjrt::error::Code;
use vkpjrt::runtime::*;

use super::common::*;
use super::handmade::*;
use super::spy::{self, SPY};

fn our_threads() -> usize {
    let names = std::fs::read_dir("/proc/self/task").unwrap().flatten().map(|task| task.path().join("comm"));
    names.filter(|name| std::fs::read_to_string(name).is_ok_and(|name| name.starts_with("vkpjrt"))).count()
}

/// A thread is listed for a moment after it has been joined.
fn expect_no_threads() {
    let deadline = Instant::now() + Duration::from_secs(30);
    while our_threads() > 0 {
        assert!(Instant::now() < deadline, "threads are left");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn the_last_handle_finishes_the_work_and_ends_the_threads() {
    alone(|| {
        for first in 0..4 {
            let (client, device) = open(&[]);
            let executable = load(&client, 1, countdown());
            let result = call(&executable, &[&call(&executable, &[&upload(&device, &[9; 4])])]);
            let done = result.ready();
            let mut handles: [Box<dyn Any>; 4] =
                [Box::new(client), Box::new(device), Box::new(executable), Box::new(result)];
            handles.rotate_left(first);
            drop(handles);
            assert_eq!(done.poll(), Some(Ok(())));
            expect_no_threads();
        }

        let (client, _) = open(&[]);
        let (sender, pending) = promise(&client);
        pending.ready().on_ready(move |_| drop((client, pending)));
        std::thread::sleep(Duration::from_millis(100));
        assert!(our_threads() > 0);
        sender.send(Ok(vec![0; 4])).unwrap();
        expect_no_threads();
    });
}

/// Counts what Rust code holds, which tells our leaks from the driver's.
struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
static HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);

// SAFETY: it passes every call on to the system's allocator.
#[expect(unsafe_code, reason = "an allocator has no safe interface")]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: the arguments are the caller's.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the arguments are the caller's.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// What the whole process holds from `malloc`, the driver included.
#[expect(unsafe_code, reason = "the C library's statistics have no safe interface")]
fn malloc_bytes() -> usize {
    // SAFETY: `mallinfo2` has no preconditions.
    let statistics = unsafe { libc::mallinfo2() };
    statistics.uordblks + statistics.hblkhd
}

/// In bytes. It includes the memory files in which lavapipe allocates, but no file with a name.
pub fn anonymous_memory() -> u64 {
    let (mut total, mut is_memory_file) = (0, false);
    for line in std::fs::read_to_string("/proc/self/smaps").unwrap().lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [field, size, "kB"] if field == if is_memory_file { "Rss:" } else { "Anonymous:" } => {
                total += size.parse::<u64>().unwrap() * 1024;
            }
            [range, ..] if range.contains('-') => is_memory_file = line.contains("/memfd:"),
            _ => {}
        }
    }
    total
}

/// Memory in use must not grow over the rounds, after a quarter as many to warm up. Resident memory is
/// only reported: lavapipe replaces an aligned megabyte now and then, and glibc is slow to reuse those.
fn expect_flat(rounds: u32, mut round: impl FnMut(&Client, u32)) {
    let (client, _) = open_with(Settings { loader: spy::loader("vk"), ..settings(&[]) });
    let mut measure = |indices: Range<u32>| {
        for index in indices {
            round(&client, index);
            SPY.lock().calls.clear();
        }
        [
            HEAP_BYTES.load(Relaxed) as isize,
            SPY.lock().live,
            malloc_bytes() as isize,
            anonymous_memory() as isize,
        ]
    };
    let (before, after) = (measure(0..rounds / 4), measure(rounds..2 * rounds));
    let [heap, objects, malloc, resident] = [0, 1, 2, 3].map(|part| after[part] - before[part]);
    println!(
        "over {rounds} rounds: {heap} bytes of our heap, {objects} Vulkan objects, {malloc} from malloc, {resident} resident"
    );
    assert!(heap < 64 << 10 && objects < 64 && malloc < 2 << 20);
}

#[test]
fn memory_is_flat_over_runs() {
    alone(|| {
        let mut state = None;
        expect_flat(scale(8000, 100_000), |client, index| {
            let fresh = || (compile(client, &adder(1)), upload(&client.devices()[0], &[0; 4]));
            let (executable, value) = state.get_or_insert_with(fresh);
            *value = call(executable, &[value]);
            // Fewer runs in flight than the limit, so that the number of slots has settled.
            if index % 10 == 9 {
                value.ready().wait().unwrap();
            }
        });
    });
}

#[test]
fn memory_is_flat_over_compiles() {
    alone(|| {
        expect_flat(scale(200, 1000), |client, amount| check_adder(&compile(client, &adder(amount)), amount))
    });
}

#[test]
#[expect(unsafe_code, reason = "fork has no safe interface")]
fn use_after_fork_is_an_error() {
    alone(|| {
        let (client, device) = open(&[]);
        let executable = load(&client, 1, countdown());
        let (x, (sender, pending)) = (upload(&device, &[1; 4]), promise(&client));
        let event = pending.ready();
        // SAFETY: the child makes no call that another thread's lock could stop, which is what is tested.
        let forked = unsafe { libc::fork() };
        if forked == 0 {
            let errors = [
                x.to_vec().err(),
                event.wait().err(),
                try_upload(&device, &[1]).err(),
                executable.execute(std::slice::from_ref(&x), Default::default()).err(),
                executable.serialize(Parts::ALL).err(),
                client.compile(&device, adder(1).into(), &Default::default()).err(),
            ];
            drop((client, device, executable, x, pending, event));
            let all_refused =
                errors.iter().all(|it| it.as_ref().is_some_and(|it| it.code == Code::FailedPrecondition));
            // SAFETY: it ends the child without running the parent's exit handlers.
            unsafe { libc::_exit(i32::from(!all_refused)) };
        }
        let mut status = -1;
        // SAFETY: `status` outlives the call.
        unsafe { libc::waitpid(forked, &mut status, 0) };
        assert_eq!(status, 0);
        sender.send(Ok(vec![2; 4])).unwrap();
        assert_eq!(download(&call(&executable, &[&pending])), [6; 4]);
    });
}
