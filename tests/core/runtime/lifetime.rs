//! Many threads on one client, and exit at any moment.

use std::time::Duration;

use vkpjrt::ir::MemoryKind;
use vkpjrt::plan::Step;

use super::common::*;
use super::handmade::*;

#[test]
fn sixteen_threads_share_one_client() {
    on_both_paths(|client, device| {
        let shared = load(client, 1, vec![add(X, X, TEMPORARY), Step::Barrier, add(TEMPORARY, X, OUT)]);
        let looping = load(client, 1, countdown());
        let work = |thread: u32| {
            for round in 0..scale(6, 300) {
                let amount = (thread + round) % 5 + 1;
                let sum = call(&compile(client, &adder(amount)), &[&upload(device, &[thread; 4])]);
                let copy =
                    call(&shared, &[&sum]).copy_to(device, MemoryKind::ALL[round as usize % 3]).unwrap();
                let counted = call(&looping, &[&upload(device, &[round % 3; 4])]);
                assert_eq!(download(&copy), [3 * (thread + amount); 4]);
                assert_eq!(download(&counted), [3 * (round % 3); 4]);
            }
        };
        std::thread::scope(|scope| (0..16).for_each(|thread| _ = scope.spawn(move || work(thread))));
    });
}

#[test]
fn a_process_can_exit_with_work_in_flight() {
    let Some((delay, _)) = role() else {
        let directory = tempfile::tempdir().unwrap();
        for delay in 0..scale(6, 60) {
            // With no shader cache, lavapipe is compiling when the process exits.
            succeeds(child(&delay.to_string(), directory.path()).env("MESA_SHADER_CACHE_DISABLE", "true"));
        }
        return;
    };
    let (client, device) = open(&[]);
    let endless = load(&client, 1, vec![Step::Repeat { count: u64::MAX, body: vec![add(X, ONES, OUT)] }]);
    let executables: Vec<_> =
        (1..20).map(|amount| compile(&client, &adder(amount))).chain([endless]).collect();
    let _in_flight =
        executables.iter().fold(upload(&device, &[0; 4]), |value, executable| call(executable, &[&value]));
    std::thread::sleep(Duration::from_millis(delay.parse::<u64>().unwrap().pow(2) % 100));
    std::process::exit(0);
}

#[test]
fn a_process_can_exit_while_a_client_is_torn_down() {
    let Some((delay, _)) = role() else {
        let directory = tempfile::tempdir().unwrap();
        for step in 0..scale(12, 120) {
            succeeds(&mut child(&(step % 12).to_string(), directory.path()));
        }
        return;
    };
    let (client, device) = open(&[]);
    check_adder(&compile(&client, &adder(1)), 1);
    let (sender, pending) = promise(&client);
    let (is_dropped, dropped) = std::sync::mpsc::channel();
    pending.ready().on_ready(move |_| {
        drop((client, device, pending));
        is_dropped.send(()).unwrap();
    });
    sender.send(Ok(vec![0; 4])).unwrap();
    dropped.recv().unwrap();
    std::thread::sleep(Duration::from_micros(delay.parse::<u64>().unwrap().pow(2) * 20));
    std::process::exit(0);
}
