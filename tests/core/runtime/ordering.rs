//! Donation, pending inputs, failures and callbacks: what may overtake what.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use vkpjrt::error::{Code, Error, Result};
use vkpjrt::ir::MemoryKind;
use vkpjrt::plan::Step;
use vkpjrt::runtime::*;

use super::common::*;
use super::handmade::*;

#[test]
fn donation_takes_the_argument_s_memory() {
    on_both_paths(|client, device| {
        let increment = load_donating(client, 1, vec![add(OUT, ONES, OUT)]);
        let first = upload(device, &[0; 4]);
        let address = first.address().unwrap();
        let earlier_reader = call(&load(client, 1, vec![add(X, X, OUT)]), &[&first]);
        let last = (0..20).fold(first.clone(), |value, _| call(&increment, &[&value]));
        assert!(first.is_deleted());
        assert_eq!(last.address().unwrap(), address);
        assert_eq!((download(&last), download(&earlier_reader)), (vec![20; 4], vec![0; 4]));
    });
}

#[test]
fn a_run_with_no_commands_still_follows_its_input() {
    let (client, device) = open(&[]);
    let slow =
        load(&client, 1, vec![copy(X, OUT), Step::Repeat { count: 500, body: vec![add(OUT, ONES, OUT)] }]);
    let identity = load_donating(&client, 1, vec![]);
    assert_eq!(download(&call(&identity, &[&call(&slow, &[&upload(&device, &[0; 4])])])), [500; 4]);
}

#[test]
fn donation_copies_what_is_still_needed() {
    on_both_paths(|client, device| {
        let twice = load_donating(client, 2, vec![add(OUT, Y, OUT), Step::Barrier, add(OUT, Y, OUT)]);
        let x = upload(device, &[1; 4]);
        assert_eq!(download(&call(&twice, &[&x, &x])), [3; 4]);

        let (kept, y) = (upload(device, &[1; 4]), upload(device, &[5; 4]));
        let options = ExecuteOptions { keep: vec![0], ..Default::default() };
        assert_eq!(
            download(&twice.execute(&[kept.clone(), y.clone()], options).unwrap().results[0]),
            [11; 4]
        );
        assert_eq!(download(&kept), [1; 4]);

        let (sender, pending) = promise(client);
        let deferred_reader = call(&load(client, 2, vec![add(X, Y, OUT)]), &[&kept, &pending]);
        assert_eq!(download(&call(&twice, &[&kept, &y])), [11; 4]);

        let (bytes, read) = channel();
        pending.read_with(move |_, content| bytes.send(content.to_vec()).unwrap()).unwrap();
        let overwritten = call(&twice, &[&pending, &y]);
        sender.send(Ok(vec![100; 4])).unwrap();
        assert_eq!((download(&overwritten), download(&deferred_reader)), (vec![110; 4], vec![101; 4]));
        assert_eq!(read.recv().unwrap(), bytes_of(&[100; 4]));
    });
}

#[test]
fn a_donated_mapping_is_never_written() {
    on_both_paths(|client, device| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), bytes_of(&[4; 4])).unwrap();
        let mapped = Buffer::from_file(device, words(4), file.path(), 0).unwrap();
        assert_eq!(download(&call(&load_donating(client, 1, vec![add(OUT, ONES, OUT)]), &[&mapped])), [5; 4]);
        assert_eq!(download(&mapped), [4; 4]);
        assert_eq!(std::fs::read(file.path()).unwrap(), bytes_of(&[4; 4]));
    });
}

#[test]
fn an_error_reaches_all_that_depends_on_it() {
    on_both_paths(|client, device| {
        let (_, other) = open(&[]);
        let (increment, looping) = (load(client, 1, vec![add(X, ONES, OUT)]), load(client, 1, countdown()));
        let (sender, pending) = promise(client);
        let derived = call(&increment, &[&call(&looping, &[&pending])]);
        let copies = [device, &other].map(|to| derived.copy_to(to, MemoryKind::PinnedHost).unwrap());
        assert!(derived.ready().poll().is_none());
        sender.send(Err(Error::new(Code::NotFound, "no luck"))).unwrap();
        for buffer in [&derived, &copies[0], &copies[1]] {
            expect_error(buffer.to_vec(), Code::NotFound, "no luck");
        }
        expect_error(call(&increment, &[&derived]).ready().wait(), Code::NotFound, "no luck");
        assert_eq!(download(&call(&increment, &[&upload(device, &[1; 4])])), [2; 4]);
    });
}

#[test]
fn a_callback_can_run_programs_of_every_kind() {
    on_both_paths(|client, device| {
        let receive = load(client, 0, vec![Step::Receive { channel: 1, data: OUT }]);
        let (increment, looping) = (load(client, 1, vec![add(X, ONES, OUT)]), load(client, 1, countdown()));
        let (inner, device) = (receive.clone(), device.clone());
        let answer = Answer(move || {
            let received = inner.execute(&[], with_callbacks(Answer(|| Ok(vec![2; 4]))))?.results.remove(0);
            let copy = received.copy_to(&device, MemoryKind::Device)?;
            try_download(&call(&increment, &[&call(&looping, &[&copy])]))
        });
        assert_eq!(download(&receive.execute(&[], with_callbacks(answer)).unwrap().results[0]), [7; 4]);
    });
}

#[test]
fn a_callback_s_own_program_starts_as_soon_as_its_input_is_ready() {
    let (client, device) = open(&[]);
    let receive = || Step::Receive { channel: 1, data: OUT };
    let (outer, looping) = (load(&client, 0, vec![receive()]), load(&client, 1, countdown()));
    let inner = load(&client, 1, vec![receive(), add(OUT, X, OUT)]);
    let run = || {
        let (inner, looping, device) = (inner.clone(), looping.clone(), device.clone());
        let answer = Answer(move || {
            let pending = call(&looping, &[&upload(&device, &[20; 4])]);
            try_download(&inner.execute(&[pending], with_callbacks(Answer(|| Ok(vec![1; 4]))))?.results[0])
        });
        let start = Instant::now();
        assert_eq!(download(&outer.execute(&[], with_callbacks(answer)).unwrap().results[0]), [61; 4]);
        start.elapsed()
    };
    // Any other program would wait a second for the callback.
    assert!((0..5).any(|_| run() < Duration::from_secs(1)));
}

#[test]
fn a_callback_can_wait_for_a_later_program_with_callbacks() {
    let (client, device) = open(&[]);
    let increment = load(&client, 1, vec![Step::Receive { channel: 1, data: OUT }, add(OUT, X, OUT)]);
    let order = Arc::new(Mutex::new(Vec::new()));
    let run = |turn: u32, input: Buffer| {
        let order = order.clone();
        let answer = Answer(move || {
            order.lock().push(turn);
            Ok(vec![1; 4])
        });
        increment.execute(&[input], with_callbacks(answer)).unwrap().results.remove(0)
    };
    let (sender, first) = promise(&client);
    // These fill the backlog, and cannot start until the first callback has returned.
    let last = (1..64).fold(first, |value, turn| run(turn, value));
    std::thread::scope(|scope| {
        let (answers, answer) = channel();
        let later = run(100, upload(&device, &[5; 4]));
        scope.spawn(move || answers.send(download(&later)));
        sender.send(Ok(answer.recv_timeout(Duration::from_secs(60)).unwrap())).unwrap();
    });
    assert_eq!(download(&last), [69; 4]);

    // While callbacks return promptly, programs that do not depend on each other keep their order too.
    let results: Vec<_> = (64..100).map(|turn| run(turn, last.clone())).collect();
    results.iter().for_each(|result| assert_eq!(download(result), [70; 4]));
    assert_eq!(*order.lock(), [100].into_iter().chain(1..100).collect::<Vec<_>>());
}

/// Starts a run whose callback ends with what is sent.
fn stalled_run(client: &Client) -> (Sender<Result<Vec<u32>>>, Event) {
    let (sender, answer) = channel();
    let answer = Mutex::new(answer);
    let receive = load(client, 0, vec![Step::Receive { channel: 1, data: OUT }]);
    (
        sender,
        receive.execute(&[], with_callbacks(Answer(move || answer.lock().recv().unwrap()))).unwrap().done,
    )
}

#[test]
fn a_run_completes_after_its_thread_s_earlier_callbacks() {
    let (client, device) = open(&[]);
    let increment = load(&client, 1, vec![add(X, ONES, OUT)]);
    let receive = load(&client, 0, vec![Step::Receive { channel: 1, data: OUT }]);
    let plain = || increment.execute(&[upload(&device, &[1; 4])], ExecuteOptions::default()).unwrap();
    let calling = || receive.execute(&[], with_callbacks(Answer(|| Ok(vec![2; 4])))).unwrap();

    let (sender, first) = stalled_run(&client);
    let later = [plain(), calling(), plain()];
    later.iter().for_each(|run| assert_eq!(download(&run.results[0]), [2; 4]));
    // The callback may be waiting for another thread.
    std::thread::scope(|scope| _ = scope.spawn(|| calling().done.wait().unwrap()));
    assert!(later.iter().all(|run| run.done.poll().is_none()));

    sender.send(Err(Error::new(Code::NotFound, "no luck"))).unwrap();
    expect_error(first.wait(), Code::NotFound, "no luck");
    later.iter().for_each(|run| run.done.wait().unwrap());
}

#[test]
fn a_host_cannot_run_without_end_behind_a_callback() {
    let (client, device) = open(&[]);
    let (identity, runs) = (load_donating(&client, 1, vec![]), AtomicUsize::new(0));
    let (give, sender) = channel();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            give.send(stalled_run(&client).0).unwrap();
            let mut value = upload(&device, &[7; 4]);
            for _ in 0..20_000 {
                value = call(&identity, &[&value]);
                runs.fetch_add(1, Relaxed);
            }
            assert_eq!(download(&value), [7; 4]);
        });
        let (sender, start) = (sender.recv().unwrap(), Instant::now());
        while runs.load(Relaxed) < 16_383 && start.elapsed() < Duration::from_secs(60) {
            std::thread::yield_now();
        }
        std::thread::sleep(Duration::from_millis(200));
        let held_at = runs.load(Relaxed);
        sender.send(Ok(vec![0; 4])).unwrap();
        assert_eq!(held_at, 16_383);
    });
}

#[test]
fn a_callback_can_queue_a_program_on_its_own_run_s_result() {
    let (client, _) = open(&[]);
    let steps = vec![Step::Receive { channel: 1, data: OUT }, add(OUT, X, OUT)];
    let (inner, outer) =
        (load(&client, 1, steps), load(&client, 0, vec![Step::Receive { channel: 1, data: OUT }]));
    let ((give, own), (queued, result)) = (channel(), channel());
    let own = Mutex::new(own);
    let answer = Answer(move || {
        let run = inner.execute(&[own.lock().recv().unwrap()], with_callbacks(Answer(|| Ok(vec![2; 4]))))?;
        queued.send(run.results).unwrap();
        Ok(vec![3; 4])
    });
    give.send(outer.execute(&[], with_callbacks(answer)).unwrap().results.remove(0)).unwrap();
    assert_eq!(download(&result.recv_timeout(Duration::from_secs(60)).unwrap()[0]), [5; 4]);
}

#[test]
fn a_panic_in_a_callback_is_the_run_s_error() {
    let (client, _) = open(&[]);
    let receive = load(&client, 0, vec![Step::Receive { channel: 1, data: OUT }]);
    let run = |answer: fn() -> _| receive.execute(&[], with_callbacks(Answer(answer))).unwrap().done.wait();
    expect_error(run(|| panic!("on purpose")), Code::Internal, "on purpose");
    run(|| Ok(vec![0; 4])).unwrap();
}

#[test]
fn an_event_s_callback_can_wait_for_later_work() {
    let (client, device) = open(&[]);
    let increment = load(&client, 1, vec![add(X, ONES, OUT)]);
    let (sender, receiver) = channel();
    let (go, pending) = promise(&client);
    pending
        .ready()
        .on_ready(move |_| sender.send(download(&call(&increment, &[&upload(&device, &[1; 4])]))).unwrap());
    go.send(Ok(vec![0; 4])).unwrap();
    assert_eq!(receiver.recv_timeout(Duration::from_secs(60)).unwrap(), [2; 4]);

    // This one runs on the worker, which the later loop needs.
    let (looping, (sender, receiver), (go, pending)) =
        (load(&client, 1, countdown()), channel(), promise(&client));
    let counted = call(&looping, &[&pending]);
    counted.ready().on_ready(move |_| sender.send(download(&call(&looping, &[&counted]))).unwrap());
    go.send(Ok(vec![1; 4])).unwrap();
    assert_eq!(receiver.recv_timeout(Duration::from_secs(60)).unwrap(), [9; 4]);
}

#[test]
fn a_host_that_queues_too_fast_is_slowed_down() {
    let (client, device) = open(&[]);
    let slow =
        load(&client, 1, vec![copy(X, OUT), Step::Repeat { count: 20, body: vec![add(OUT, ONES, OUT)] }]);
    let mut value = upload(&device, &[0; 4]);
    for _ in 0..300 {
        value = call(&slow, &[&value]);
        assert!(slow.statistics().in_flight <= 66);
    }
    assert_eq!(download(&value), [6000; 4]);

    let (sender, pending) = promise(&client);
    std::thread::scope(|scope| {
        let queueing = scope.spawn(|| (0..100).fold(pending, |value, _| call(&slow, &[&value])));
        std::thread::sleep(Duration::from_millis(300));
        let is_held_back = !queueing.is_finished();
        sender.send(Ok(vec![0; 4])).unwrap();
        assert_eq!(download(&queueing.join().unwrap()), [2000; 4]);
        assert!(is_held_back);
    });
}
