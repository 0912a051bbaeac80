//! Programs over four devices, as hosts other than JAX write them.

#![allow(unsafe_code, reason = "a disguise stands between the library and the loader")]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use ash::vk;
use parking_lot::Mutex;
use vkpjrt::error::{Code, Result};
use vkpjrt::ir::{Element, Grid, MemoryKind, TensorType};
use vkpjrt::runtime::*;

use super::common::*;
use super::disguise::disguises;
use super::spy::{self, SPY};

const FOUR: [(&str, &str); 1] = [("devices", "0,0,0,0")];
const CHANNEL: &str = "channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>";
const ADD: &str = "({ ^bb0(%a: tensor<ui32>, %b: tensor<ui32>):
    %c = stablehlo.add %a, %b : tensor<ui32>
    stablehlo.return %c : tensor<ui32> })";

/// Two replicas of two partitions, from `%x` with two words to `%r` with so many.
fn two_by_two(words: usize, body: &str) -> String {
    format!(
        "module attributes {{mhlo.num_replicas = 2 : i32, mhlo.num_partitions = 2 : i32}} {{
           func.func @main(%x: tensor<2xui32>) -> tensor<{words}xui32> {{
             {body}
             return %r : tensor<{words}xui32> }} }}"
    )
}

fn collective(words: usize, name: &str, region: &str, attributes: &str) -> String {
    two_by_two(
        words,
        &format!(
            "%r = \"stablehlo.{name}\"(%x) {region} {{{attributes}}} : (tensor<2xui32>) -> tensor<{words}xui32>"
        ),
    )
}

fn sum_of_all() -> String {
    collective(
        2,
        "all_reduce",
        ADD,
        &format!("{CHANNEL}, replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>"),
    )
}

fn compile_on_all(client: &Client, source: &str) -> Result<Vec<LoadedExecutable>> {
    client.compile_on(&Vec::from_iter(client.devices()), source.to_owned().into(), &CompileOptions::default())
}

/// Element `i` of device `d`'s argument is `10 * d + i + 1`.
fn launch(executables: &[LoadedExecutable]) -> Result<Vec<Buffer>> {
    let launch = |(number, executable): (usize, &LoadedExecutable)| {
        let ty: &TensorType = &executable.signature().parameters[0].ty;
        let bytes = bytes_of(&Vec::from_iter((1..=ty.count() as u32).map(|it| 10 * number as u32 + it)));
        let argument =
            Buffer::from_host(executable.device(), MemoryKind::Device, ty.clone(), HostArray::dense(&bytes))?;
        Ok(Launch {
            executable: executable.clone(),
            number,
            arguments: vec![argument],
            options: Default::default(),
        })
    };
    let executions =
        execute_together(executables.iter().enumerate().map(launch).collect::<Result<_>>()?, &[])?;
    Ok(executions.into_iter().map(|mut it| it.results.remove(0)).collect())
}

fn run(executables: &[LoadedExecutable]) -> Result<Vec<Vec<u32>>> {
    // Each is waited for, even after one has failed.
    Vec::from_iter(launch(executables)?.iter().map(try_download)).into_iter().collect()
}

#[track_caller]
fn check(client: &Client, source: &str, expected: [&[u32]; 4]) {
    assert_eq!(run(&compile_on_all(client, source).unwrap()).unwrap(), expected, "{source}");
}

#[test]
fn ids_mean_replicas_partitions_or_devices() {
    let client = open(&FOUR).0;
    let gather = |words, attributes: &str| {
        collective(words, "all_gather", "", &format!("all_gather_dim = 0 : i64, {attributes}"))
    };
    let backwards = "replica_groups = dense<[[1, 0]]> : tensor<1x2xi64>";
    let [even, odd] = [[21, 22, 1, 2], [31, 32, 11, 12]];
    check(&client, &gather(4, backwards), [&even, &odd, &even, &odd]);
    check(&client, &gather(8, &format!("{CHANNEL}, {backwards}")), [&[even, odd].concat(); 4]);
    let devices = format!(
        "{CHANNEL}, use_global_device_ids, replica_groups = dense<[[0, 3], [2, 1]]> : tensor<2x2xi64>"
    );
    let [outer, inner] = [[1, 2, 31, 32], [21, 22, 11, 12]];
    check(&client, &gather(4, &devices), [&outer, &inner, &inner, &outer]);

    let pairs = "source_target_pairs = dense<[[0, 1]]> : tensor<1x2xi64>";
    check(&client, &collective(2, "collective_permute", "", pairs), [&[0, 0], &[0, 0], &[1, 2], &[11, 12]]);
    let of_partitions = collective(2, "collective_permute", "", &format!("{CHANNEL}, {pairs}"));
    check(&client, &of_partitions, [&[0, 0], &[1, 2], &[0, 0], &[21, 22]]);
    let ids = "%p = stablehlo.partition_id : tensor<ui32>
        %q = stablehlo.replica_id : tensor<ui32>
        %a = stablehlo.reshape %p : (tensor<ui32>) -> tensor<1xui32>
        %b = stablehlo.reshape %q : (tensor<ui32>) -> tensor<1xui32>
        %r = stablehlo.concatenate %b, %a, dim = 0 : (tensor<1xui32>, tensor<1xui32>) -> tensor<2xui32>";
    check(&client, &two_by_two(2, ids), [&[0, 0], &[0, 1], &[1, 0], &[1, 1]]);
}

#[test]
fn collectives_with_a_root() {
    let (client, groups) = (open(&FOUR).0, "replica_groups = dense<[[1, 0]]> : tensor<1x2xi64>");
    check(
        &client,
        &collective(2, "collective_broadcast", "", groups),
        [&[21, 22], &[31, 32], &[21, 22], &[31, 32]],
    );
    check(
        &client,
        &collective(2, "collective_reduce", ADD, groups),
        [&[0, 0], &[0, 0], &[22, 24], &[42, 44]],
    );
    let rooted = |name: &str, region: &str| {
        let body = format!(
            "%root = stablehlo.constant dense<1> : tensor<1xi32>
             %r = \"stablehlo.{name}\"(%x, %root) {region} {{has_dynamic_root, {groups}}}
                 : (tensor<2xui32>, tensor<1xi32>) -> tensor<2xui32>"
        );
        two_by_two(2, &body)
    };
    check(&client, &rooted("collective_broadcast", ""), [&[1, 2], &[11, 12], &[1, 2], &[11, 12]]);
    check(&client, &rooted("collective_reduce", ADD), [&[22, 24], &[42, 44], &[0, 0], &[0, 0]]);
}

/// Reverses eight words, which are cut in four, into halves. `from` and `to` are attributes.
fn reversal(mesh: &str, from: &str, to: &str) -> String {
    format!(
        "module attributes {{mhlo.num_partitions = 4 : i32}} {{ {mesh}
           func.func @main(%x: tensor<8xui32> {{{from}}}) -> (tensor<8xui32> {{{to}}}) {{
             %r = stablehlo.reverse %x, dims = [0] : tensor<8xui32>
             return %r : tensor<8xui32> }} }}"
    )
}

fn shardy_reversal(from: &str) -> String {
    let mesh = r#"sdy.mesh @mesh = <["x"=4], device_ids=[3, 2, 1, 0]>"#;
    let sharding = |axes: &str| format!("sdy.sharding = #sdy.sharding<@mesh, [{{{axes}}}]>");
    reversal(mesh, &sharding(from), &sharding(r#""x":(2)2"#))
}

#[test]
fn both_notations_of_shardings_are_read_saved_and_fingerprinted_alike() {
    let (settings, log) = logged(settings(&FOUR));
    let client = Client::new(settings).unwrap();
    let to = r#"mhlo.sharding = "{devices=[2,2]1,3,0,2 last_tile_dim_replicate}""#;
    let sources = [shardy_reversal(r#""x""#), reversal("", r#"mhlo.sharding = "{devices=[4]3,2,1,0}""#, to)];
    let compiled = sources.map(|source| compile_on_all(&client, &source).unwrap());
    assert_eq!(compiled[0][0].fingerprint(), compiled[1][0].fingerprint());
    let (first, second) = ([2, 1, 12, 11], [22, 21, 32, 31]);
    for executables in &compiled {
        let blob = executables[0].serialize(Parts { tensors: true, program_cache: false }).unwrap();
        let options = LoadOptions { ignore_program_cache: true, ..Default::default() };
        let loaded = Vec::from_iter(
            client.devices().iter().map(|it| client.deserialize(it, &blob, &options).unwrap()),
        );
        assert_eq!(loaded[0].fingerprint(), executables[0].fingerprint());
        assert_eq!(run(&loaded).unwrap(), [second, first, second, first]);
    }
    let warns = |(level, line): &(LogLevel, String)| {
        *level == LogLevel::Warning && line.contains("stablehlo.reverse")
    };
    assert_eq!(log.lock().iter().filter(|line| warns(line)).count(), 2);
}

#[test]
fn bad_programs_and_launches_are_refused() {
    let client = open(&FOUR).0;
    let sum = |groups: &str| {
        collective(2, "all_reduce", ADD, &format!("replica_groups = dense<{groups}> : tensor<1x2xi64>"))
    };
    for (source, code, words) in [
        (sum("[[0, 2]]"), Code::InvalidArgument, "has the id 2"),
        (sum("[[0, 0]]"), Code::InvalidArgument, "listed twice"),
        (sum("[[0, -1]]"), Code::InvalidArgument, "in none of its groups"),
        (shardy_reversal(r#""y""#), Code::InvalidArgument, "has no axis y"),
        (shardy_reversal(r#""x", "x""#), Code::InvalidArgument, "uses an axis twice"),
        (shardy_reversal(r#""x"}, {"#), Code::InvalidArgument, "does not suit"),
        (shardy_reversal(r#""x""#).replace("8x", "6x"), Code::Unimplemented, "equal tiles"),
        (
            shardy_reversal(r#""x""#).replace("= 4 :", "= 2 :"),
            Code::InvalidArgument,
            "the mesh has 4 devices",
        ),
        (shardy_reversal(r#""x""#).replace("= 4 :", "= 400 :"), Code::Unimplemented, "the limit is 256"),
    ] {
        expect_error(compile_on_all(&client, &source), code, words);
    }
    let other_grid = CompileOptions { grid: Some(Grid { replicas: 1, partitions: 4 }), ..Default::default() };
    expect_error(
        client.compile(&client.devices()[0], sum_of_all().into(), &other_grid),
        Code::InvalidArgument,
        "the options say",
    );

    let mut executables = compile_on_all(&client, &sum_of_all()).unwrap();
    expect_error(launch(&executables[..3]), Code::InvalidArgument, "runs on 4 devices");
    executables[3] = executables[0].clone();
    expect_error(launch(&executables), Code::InvalidArgument, "is given twice");
    executables[3] = compile_on_all(&client, &sum("[[0, 1]]")).unwrap().remove(3);
    expect_error(launch(&executables), Code::InvalidArgument, "has another program");
}

#[test]
fn devices_whose_sizes_differ_get_an_error() {
    let (client, groups) = (open(&FOUR).0, "replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>");
    let source = collective(2, "all_reduce", ADD, groups).replace("2xui32", "?xui32");
    let executables = compile_on_all(&client, &source).unwrap();
    let sized = |sizes: [usize; 4]| {
        let specialize = |(it, size): (&LoadedExecutable, usize)| {
            it.specialize(&[TensorType::new(Element::U32, &[size])], &None)
        };
        executables.iter().zip(sizes).map(specialize).collect::<Result<Vec<_>>>().unwrap()
    };
    assert_eq!(run(&sized([1; 4])).unwrap(), [[22], [42], [22], [42]]);
    expect_error(run(&sized([1, 1, 9, 1])), Code::Aborted, "their sizes differ");
}

#[test]
fn cancelling_one_device_ends_an_endless_loop_on_all() {
    let client = open(&FOUR).0;
    let body = format!(
        "%r = stablehlo.while(%y = %x) : tensor<2xui32>
         cond {{ %t = stablehlo.constant dense<true> : tensor<i1>  stablehlo.return %t : tensor<i1> }}
         do {{ %z = \"stablehlo.all_reduce\"(%y) {ADD} {{replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>}}
                  : (tensor<2xui32>) -> tensor<2xui32>
              stablehlo.return %z : tensor<2xui32> }}"
    );
    let results = launch(&compile_on_all(&client, &two_by_two(2, &body)).unwrap()).unwrap();
    std::thread::sleep(Duration::from_millis(100));
    let start = Instant::now();
    results[2].ready().cancel();
    results.iter().for_each(|result| expect_error(result.ready().wait(), Code::Cancelled, "cancelled"));
    assert!(start.elapsed() < Duration::from_secs(5));
    check(&client, &sum_of_all(), [&[64, 68]; 4]);
}

/// Also shows which path each setting takes.
#[test]
fn a_fault_in_any_call_fails_the_run_on_every_device_or_on_none() {
    alone_on_lavapipe(|| {
        for (staging, fault) in
            [("off", vk::Result::ERROR_DEVICE_LOST), ("on", vk::Result::ERROR_OUT_OF_DEVICE_MEMORY)]
        {
            let (mut index, mut errors) = (0, 0);
            loop {
                let settings =
                    Settings { loader: spy::loader("vk"), ..settings(&[FOUR[0], ("staging", staging)]) };
                let executables = compile_on_all(&Client::new(settings).unwrap(), &sum_of_all()).unwrap();
                SPY.lock().calls.clear();
                SPY.lock().fault = Some((index, fault));
                match run(&executables) {
                    Ok(results) => assert_eq!(results, [[64, 68]; 4]),
                    Err(error) => {
                        assert!(matches!(error.code, Code::ResourceExhausted | Code::Unavailable), "{error}");
                        errors += 1;
                    }
                }
                if SPY.lock().fault.take().is_some() {
                    break;
                }
                index += scale(37, 1) as usize;
            }
            assert!(errors > 2);
            let is_imported = SPY.lock().calls.contains(&"vkGetMemoryHostPointerPropertiesEXT");
            assert_eq!(is_imported, staging == "off" && always_imports(&open(&[("staging", "off")]).1));
        }
    });
}

static DESCRIBED: AtomicUsize = AtomicUsize::new(0);

disguises! {
    c"vkGetPhysicalDeviceProperties" |real, device: vk::PhysicalDevice, out: *mut vk::PhysicalDeviceProperties| -> () {
        real(device, out);
        let kinds = [vk::PhysicalDeviceType::DISCRETE_GPU, vk::PhysicalDeviceType::INTEGRATED_GPU];
        (*out).device_type = kinds[usize::from(DESCRIBED.fetch_add(1, SeqCst) == 2)];
    }
}

#[test]
fn a_discrete_gpu_beside_an_integrated_one_gets_a_warning() {
    alone_on_lavapipe(|| {
        let (settings, log) = logged(Settings { loader: loader(), ..settings(&FOUR) });
        let client = Client::new(settings).unwrap();
        (0..2).for_each(|_| check(&client, &sum_of_all(), [&[64, 68]; 4]));
        assert_eq!(log.lock().iter().filter(|(_, line)| line.contains("the setting `devices`")).count(), 1);
    });
}
