//! Serialized executables: their parts, their sources, and damage to them.

use std::fs::File;
use std::io::Write;
#[cfg(unix)]
use std::os::fd::OwnedFd as OwnedHandle;
#[cfg(windows)]
use std::os::windows::io::OwnedHandle;
use std::path::Path;

use vkpjrt::error::{Code, Result};
use vkpjrt::ir::{MemoryKind, Signature};
use vkpjrt::runtime::*;
use vkpjrt::store::manifest::Section;

use super::common::*;

const TENSORS_ONLY: Parts = Parts { tensors: true, program_cache: false };
const CACHE_ONLY: Parts = Parts { tensors: false, program_cache: true };
const PROGRAM_ONLY: Parts = Parts { tensors: false, program_cache: false };

fn load(client: &Client, bytes: &[u8], options: &LoadOptions) -> Result<LoadedExecutable> {
    client.deserialize(&client.devices()[0], &Blob::from_bytes(bytes.to_vec().into())?, options)
}

fn supplying(model: &Model) -> LoadOptions {
    LoadOptions { weights: Some(model.weights()), ..Default::default() }
}

#[test]
fn every_combination_of_parts_loads_and_saves_again() {
    let model = Model::new();
    let original = model.compile(&open(&[]).0);
    for parts in [Parts::ALL, TENSORS_ONLY, CACHE_ONLY, PROGRAM_ONLY] {
        let blob = original.serialize(parts).unwrap();
        assert!(blob.parts() == parts && blob.host_options() == "the host's");
        let options = if parts.tensors { LoadOptions::default() } else { supplying(&model) };
        let (client, device) = open(&[]);
        let loaded = load(&client, blob.bytes(), &options).unwrap();
        let report = loaded.load_report();
        assert_eq!([report.tensors.used, report.plan.used], [parts.tensors, parts.program_cache], "{report}");
        assert!(loaded.fingerprint() == original.fingerprint() && loaded.signature() == original.signature());
        model.check(&loaded);
        model.check(
            &client
                .deserialize(&device, &loaded.serialize(Parts::ALL).unwrap(), &Default::default())
                .unwrap(),
        );
    }
}

#[test]
fn weights_that_were_left_out_must_be_the_same() {
    let (client, _) = open(&[]);
    let blob = Model::new().compile(&client).serialize(CACHE_ONLY).unwrap();
    expect_error(
        load(&client, blob.bytes(), &Default::default()),
        Code::InvalidArgument,
        "supply the weights",
    );
    let mut other = Model::new();
    other.weight[3] += 1;
    expect_error(load(&client, blob.bytes(), &supplying(&other)), Code::InvalidArgument, "\"w\" differs");
}

#[test]
fn supplied_weights_must_equal_those_that_a_blob_holds() {
    let (model, (client, _)) = (Model::new(), open(&[]));
    let blob = model.compile(&client).serialize(Parts::ALL).unwrap();
    let mut other = Model::new();
    other.weight[3] += 1;
    for skip_weight_check in [false, true] {
        let supplied =
            |model| load(&client, blob.bytes(), &LoadOptions { skip_weight_check, ..supplying(model) });
        model.check(&supplied(&model).unwrap());
        expect_error(supplied(&other), Code::InvalidArgument, "\"w\" differs");
    }
}

#[test]
fn a_fingerprint_and_a_blob_describe_the_unchecked_weights_in_use() {
    let (client, _) = open(&[("staging", "true")]);
    let (model, mut other) = (Model::new(), Model::new());
    other.weight[3] += 1;
    let original = model.compile(&client);
    let blob = original.serialize(CACHE_ONLY).unwrap();
    for supplied in [&model, &other] {
        let loaded =
            load(&client, blob.bytes(), &LoadOptions { skip_weight_check: true, ..supplying(supplied) })
                .unwrap();
        let saved_again =
            load(&client, loaded.serialize(Parts::ALL).unwrap().bytes(), &Default::default()).unwrap();
        for executable in [&loaded, &saved_again] {
            supplied.check(executable);
            assert_eq!(executable.fingerprint(), supplied.compile(&client).fingerprint());
        }
    }

    let whole = original.serialize(Parts::ALL).unwrap();
    let mut bytes = whole.bytes().to_vec();
    bytes[4096 + whole.manifest().constants[0].section.as_ref().unwrap().offset as usize] ^= 1;
    let damaged =
        load(&client, &bytes, &LoadOptions { skip_weight_check: true, ..Default::default() }).unwrap();
    expect_error(damaged.serialize(Parts::ALL), Code::DataLoss, "skip_weight_check");
}

#[test]
fn a_plan_is_dropped_on_request_or_for_another_target() {
    let blob = compile(&open(&[("schedule", "cpu")]).0, &adder(3)).serialize(Parts::ALL).unwrap();
    for (schedule, ignore_program_cache, reason) in
        [("cpu", true, "ignore"), ("gpu", false, "another schedule")]
    {
        let options = LoadOptions { ignore_program_cache, ..Default::default() };
        let loaded = load(&open(&[("schedule", schedule)]).0, blob.bytes(), &options).unwrap();
        let report = loaded.load_report();
        assert!(
            !report.plan.used && !report.driver_cache.used && report.plan.reason.contains(reason),
            "{report}"
        );
        check_adder(&loaded, 3);
    }
}

#[test]
fn files_and_descriptors_load_and_files_are_mapped() {
    let (model, directory) = (Model::new(), tempfile::tempdir().unwrap());
    let (path, blob) =
        (directory.path().join("blob"), model.compile(&open(&[]).0).serialize(Parts::ALL).unwrap());
    std::fs::write(&path, "older").unwrap();
    // c_tests/files.c replaces a file that is in use on Windows, which may refuse.
    let older = cfg!(unix).then(|| File::open(&path).unwrap());
    blob.write(&path).unwrap();
    assert!(older.is_none_or(|older| std::io::read_to_string(older).unwrap() == "older"));
    assert_eq!(std::fs::read_dir(directory.path()).unwrap().count(), 1);
    expect_error(blob.write(&directory.path().join("no/such")), Code::NotFound, "no/such");

    let (reader, mut writer) = std::io::pipe().unwrap();
    let piped = std::thread::scope(|scope| {
        scope.spawn(move || writer.write_all(blob.bytes()).unwrap());
        Blob::from_file(&OwnedHandle::from(reader).into())
    });
    for (blob, is_mapped) in
        [(Blob::open(&path), true), (Blob::from_file(&File::open(&path).unwrap()), true), (piped, false)]
    {
        let (client, device) = open(&[]);
        let loaded = client.deserialize(&device, &blob.unwrap(), &Default::default()).unwrap();
        if is_mapped && always_imports(&device) {
            assert!(device.memory_statistics().bytes_in_use < 4096);
        }
        model.check(&loaded);
    }
}

#[test]
#[cfg(unix)]
fn writing_follows_a_link_and_replaces_only_a_regular_file() {
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt;

    let directory = tempfile::tempdir().unwrap();
    let [file, link, socket] = ["file", "link", "socket"].map(|name| directory.path().join(name));
    let blob = Model::new().compile(&open(&[]).0).serialize(Parts::ALL).unwrap();
    std::fs::write(&file, "older").unwrap();
    std::os::unix::fs::symlink(&file, &link).unwrap();
    blob.write(&link).unwrap();
    assert!(link.is_symlink() && std::fs::read(file).unwrap() == *blob.bytes());
    std::fs::remove_file(&link).and_then(|()| std::os::unix::fs::symlink("absent", &link)).unwrap();
    expect_error(blob.write(&link), Code::InvalidArgument, "a link to a file that does not exist");
    std::fs::set_permissions(directory.path().join("file"), Permissions::from_mode(0o600)).unwrap();
    blob.write(&directory.path().join("file")).unwrap();
    assert_eq!(directory.path().join("file").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let _listener = std::os::unix::net::UnixListener::bind(&socket).unwrap();
    expect_error(blob.write(&socket), Code::InvalidArgument, "not a regular file");
}

#[test]
fn equal_tensors_are_stored_once() {
    let model = Model { constant: Model::new().weight, ..Model::new() };
    let blob = model.compile(&open(&[]).0).serialize(TENSORS_ONLY).unwrap();
    assert_eq!(blob.manifest().constants[0], *blob.manifest().bindings[0].tensor.as_ref().unwrap());
    model.check(&load(&open(&[]).0, blob.bytes(), &Default::default()).unwrap());
}

/// These files must load in every later release. Never write them again.
#[test]
fn blobs_of_format_1_still_load() {
    let (model, golden) = (Model::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden"));
    for (name, options) in [("whole", LoadOptions::default()), ("program-only", supplying(&model))] {
        let (client, device) = open(&[]);
        let blob = Blob::open(&golden.join(format!("format-1-{name}.blob"))).unwrap();
        let loaded = client.deserialize(&device, &blob, &options).unwrap();
        model.check(&loaded);
    }

    // Most kinds of operation, attribute and type, as the first release printed them.
    let bytes = std::fs::read(golden.join("format-1-operations.blob")).unwrap();
    let loaded = load(&open(&[]).0, &bytes, &Default::default()).unwrap();
    let Signature { parameters, results, donations, .. } = loaded.signature();
    assert_eq!((parameters[1].memory, results.len(), donations.len()), (MemoryKind::PinnedHost, 6, 1));
}

#[test]
fn other_formats_are_refused() {
    let (client, _) = open(&[]);
    let mut bytes = compile(&client, &adder(1)).serialize(PROGRAM_ONLY).unwrap().bytes().to_vec();
    bytes[8] = 3;
    expect_error(
        load(&client, &bytes, &Default::default()),
        Code::FailedPrecondition,
        "format 3, which is newer",
    );
    #[cfg(unix)]
    expect_error(
        Blob::from_file(&File::open("/dev/zero").unwrap()),
        Code::InvalidArgument,
        "not a serialized",
    );
    for foreign in [&b""[..], adder(1).as_bytes()] {
        expect_error(load(&client, foreign, &Default::default()), Code::InvalidArgument, "not a serialized");
    }
}

#[test]
fn any_truncation_or_flipped_byte_gives_an_error_or_the_right_result() {
    let (model, (client, _)) = (Model::new(), open(&[]));
    let original = model.compile(&client);
    let blob = original.serialize(Parts::ALL).unwrap();
    let (manifest, mut bytes) = (blob.manifest(), blob.bytes().to_vec());
    let span = |section: &Option<Section>| {
        section.as_ref().map_or(0..0, |it| 4096 + it.offset..4096 + it.offset + it.size)
    };
    let weight = &manifest.bindings[0].tensor.as_ref().unwrap().section;
    let head = 0..48 + u64::from(u32::from_le_bytes(bytes.as_chunks().0[3]));
    let vital = [head, span(&manifest.program), span(&manifest.constants[0].section), span(weight)];
    let cache = manifest.program_cache.as_ref().unwrap();

    let check = |bytes: &[u8], at: usize, must_fail: bool| {
        let loaded = load(&client, bytes, &Default::default());
        assert_eq!(loaded.is_err(), must_fail, "at {at}");
        // A run of every one would take minutes, and with an equal plan it shows nothing new.
        loaded.inspect(|it| assert!(it.plan() == original.plan())).ok().inspect(|it| {
            if at.is_multiple_of(scale(64, 1) as usize) {
                model.check(it);
            }
        })
    };
    for at in 0..bytes.len() {
        check(&bytes[..at], at, (at as u64) < vital[3].end);
        bytes[at] ^= 1 << (at % 8);
        if let Some(loaded) = check(&bytes, at, vital.iter().any(|part| part.contains(&(at as u64)))) {
            let report = loaded.load_report();
            assert_eq!(report.plan.reason.contains("damaged"), span(&cache.plan).contains(&(at as u64)));
            assert!(!(report.driver_cache.used && span(&cache.driver_cache).contains(&(at as u64))));
        }
        bytes[at] ^= 1 << (at % 8);
    }
}

/// Three weights of 768 MiB, as holes in a file. It writes 2.3 GB, so only the long run has that size.
#[test]
#[cfg(target_os = "linux")]
fn large_weights_are_mapped_and_not_copied() {
    use std::os::unix::fs::FileExt;

    use super::linux::anonymous_memory;

    alone(|| {
        let (count, directory) = (u64::from(scale(16, 192)) << 20, tempfile::tempdir().unwrap());
        let (weights_path, blob_path) = (directory.path().join("weights"), directory.path().join("blob"));
        let entry = |at| {
            format!(
                r#""{at}":{{"dtype":"U32","shape":[{count}],"data_offsets":[{},{}]}}"#,
                4 * count * at,
                4 * count * (at + 1)
            )
        };
        let header = format!("{:4088}", format!("{{{}}}", [0, 1, 2].map(entry).join(",")));
        let file = File::create(&weights_path).unwrap();
        file.write_all_at(&[&4088u64.to_le_bytes(), header.as_bytes()].concat(), 0).unwrap();
        (1..4).for_each(|at| {
            file.write_all_at(&bytes_of(&[10u32.pow(at as u32)]), 4092 + 4 * count * at).unwrap()
        });

        let (ty, last) = (words(count as usize), count - 1);
        let slices = ["a", "b", "c"]
            .map(|x| format!("%{x}1 = stablehlo.slice %{x} [{last}:{count}] : ({ty}) -> tensor<1xui32>\n"));
        let source = format!(
            "func.func @main(%a: {ty}, %b: {ty}, %c: {ty}) -> tensor<1xui32> {{ {}
               %s = stablehlo.add %a1, %b1 : tensor<1xui32>
               %t = stablehlo.add %s, %c1 : tensor<1xui32>
               return %t : tensor<1xui32> }}",
            slices.concat()
        );
        let (client, device) = open(&[]);
        check_adder(&compile(&client, &adder(1)), 1);
        let before = anonymous_memory();
        let (bound, weights) =
            ((0..3).map(|at| (at, at.to_string())).collect(), Weights::open(&weights_path).ok());
        let compiled =
            client.compile(&device, source.into(), &CompileOptions { bound, weights, ..Default::default() });
        compiled.unwrap().serialize(Parts::ALL).unwrap().write(&blob_path).unwrap();
        let loaded =
            client.deserialize(&device, &Blob::open(&blob_path).unwrap(), &Default::default()).unwrap();
        assert_eq!(download(&call(&loaded, &[])), [1110]);
        let growth = anonymous_memory().saturating_sub(before);
        writeln!(std::io::stdout(), "{growth} bytes of anonymous memory for {} of weights", 12 * count)
            .unwrap();
        assert!(growth < 12 * count / 10 || !always_imports(&device));
    });
}
