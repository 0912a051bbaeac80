//! Blobs of several functions, and the tensors that executables share.

use std::path::Path;

use vkpjrt::error::Code;
use vkpjrt::runtime::*;

use super::common::*;

const TENSORS_ONLY: Parts = Parts { tensors: true, program_cache: false };

/// @main adds 1, and @other adds 2.
fn two_adders() -> String {
    adder(1) + &adder(2).replace("@main", "@other")
}

fn choosing(entry: &str) -> LoadOptions {
    LoadOptions { entry: Some(entry.into()), ..Default::default() }
}

fn reopened(blob: &Blob) -> Blob {
    Blob::from_bytes(blob.bytes().to_vec().into()).unwrap()
}

#[test]
fn functions_and_blobs_hold_one_copy_of_equal_tensors() {
    let (model, other) = (Model::new(), Model { constant: vec![1; 1024], ..Model::new() });
    let blobs = [&model, &other].map(|it| it.compile(&open(&[]).0).serialize(Parts::ALL).unwrap());
    let merged = Blob::merge(&[(blobs[0].clone(), Some("a")), (blobs[1].clone(), Some("b"))]).unwrap();
    let weight = bytes_of(&model.weight);
    assert_eq!(merged.bytes().windows(weight.len()).filter(|&it| it == weight).count(), 1);

    let (merged, apart) = (reopened(&merged), blobs.each_ref().map(reopened));
    let unchecked = |entry| LoadOptions { skip_weight_check: true, ..choosing(entry) };
    for loads in [
        [(&merged, choosing("a")), (&merged, choosing("b"))],
        [(&merged, unchecked("a")), (&merged, unchecked("b"))],
        [(&apart[0], choosing("main")), (&apart[1], choosing("main"))],
    ] {
        let (client, device) = open(&[("staging", "true")]);
        let [first, second] =
            loads.map(|(blob, options)| client.deserialize(&device, blob, &options).unwrap());
        // The weight, and the two constants.
        assert!((3 * 4096..4 * 4096).contains(&device.memory_statistics().bytes_in_use));
        assert!(first.load_report().plan.used && second.load_report().plan.used);
        model.check(&first);
        drop(first);
        other.check(&second);
    }
}

#[test]
fn merging_refuses_damaged_tensors_and_drops_a_damaged_program_cache() {
    let blob = Model::new().compile(&open(&[]).0).serialize(Parts::ALL).unwrap();
    let merged_with_damage_at = |offset: u64| {
        let mut bytes = blob.bytes().to_vec();
        bytes[4096 + offset as usize] ^= 1;
        Blob::merge(&[(Blob::from_bytes(bytes.into()).unwrap(), None)])
    };
    let manifest = blob.manifest();
    let (constant, cache) = (manifest.constants[0].section.as_ref(), manifest.program_cache.as_ref());
    expect_error(merged_with_damage_at(constant.unwrap().offset), Code::DataLoss, "entry \"main\"");
    assert_eq!(
        merged_with_damage_at(cache.unwrap().plan.as_ref().unwrap().offset).unwrap().parts(),
        TENSORS_ONLY
    );
}

#[test]
fn only_a_blob_that_an_older_reader_would_misread_has_format_2() {
    let save = |entry: &str| {
        let options = CompileOptions { entry: Some(entry.into()), ..Default::default() };
        blob_from_source(two_adders().into(), &options, TENSORS_ONLY).unwrap()
    };
    let both = Blob::merge(&[(save("other"), None), (save("main"), None)]).unwrap();
    let (client, device) = open(&[]);
    for (blob, format, default) in [(save("main"), 1, 1), (save("other"), 2, 2), (both, 1, 1)] {
        let load = |options| client.deserialize(&device, &reopened(&blob), &options);
        assert_eq!(blob.bytes()[8], format);
        check_adder(&load(LoadOptions::default()).unwrap(), default);
        check_adder(&load(choosing("main")).unwrap(), 1);
        check_adder(&load(choosing("other")).unwrap(), 2);
        expect_error(load(choosing("third")), Code::NotFound, "other");
    }
}

/// These files must load in every later release. Never write them again.
#[test]
fn the_first_blobs_with_entries_and_unknown_sizes_still_load() {
    let (golden, (client, device)) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden"), open(&[]));
    for (name, entry) in [("format-1-entries.blob", Some("scale")), ("format-2-symbol.blob", None)] {
        let options = LoadOptions { entry: entry.map(String::from), ..Default::default() };
        let loaded = client.deserialize(&device, &Blob::open(&golden.join(name)).unwrap(), &options).unwrap();
        assert_eq!(loaded.interface().parameter_names, [Some("x".into())]);
        assert_eq!(download(&call(&loaded, &[&upload(&device, &[1, 2])])), [7, 14]);
        assert_eq!(download(&call(&loaded, &[&upload(&device, &[1, 2, 3])])), [7, 14, 21]);
    }
}
