//! Blobs whose manifests were rewritten and given a valid digest: by a forger, or by a later release.

use prost::Message;
use vkpjrt::error::{Code, Result};
use vkpjrt::runtime::*;
use vkpjrt::store::manifest::{Manifest, Section, Tensor};

use super::common::*;

/// The blob with another manifest. `unknown` follows the fields that we know.
fn rewritten(blob: &Blob, unknown: &[u8], change: impl FnOnce(&mut Manifest)) -> Vec<u8> {
    let mut manifest = blob.manifest().clone();
    change(&mut manifest);
    let encoded = [&manifest.encode_to_vec(), unknown].concat();
    let (size, digest) = ((encoded.len() as u32).to_le_bytes(), blake3::hash(&encoded));
    let mut bytes = [&blob.bytes()[..12], &size, digest.as_bytes(), &encoded].concat();
    bytes.resize(bytes.len().next_multiple_of(4096), 0);
    [&bytes, &blob.bytes()[4096..]].concat()
}

fn load(client: &Client, bytes: Vec<u8>, options: &LoadOptions) -> Result<LoadedExecutable> {
    client.deserialize(&client.devices()[0], &Blob::from_bytes(bytes.into())?, options)
}

/// Skipping the check must give a forger nothing.
fn distrust() -> LoadOptions {
    LoadOptions { ignore_program_cache: true, skip_weight_check: true, ..Default::default() }
}

fn weight(manifest: &mut Manifest) -> &mut Tensor {
    manifest.bindings[0].tensor.as_mut().unwrap()
}

fn section(tensor: &mut Tensor) -> &mut Section {
    tensor.section.as_mut().unwrap()
}

#[test]
fn a_forged_manifest_is_an_error() {
    let (client, _) = open(&[("guards", "true")]);
    let blob = Model::new().compile(&client).serialize(Parts::ALL).unwrap();
    let resize = |section: &mut Section, size| {
        let content = &blob.bytes()[4096 + section.offset as usize..][..size];
        (section.size, section.digest) = (size as u64, blake3::hash(content).as_bytes().to_vec().into());
    };
    let check = |code, part, change: &dyn Fn(&mut Manifest)| {
        expect_error(load(&client, rewritten(&blob, &[], change), &distrust()), code, part);
    };
    let invalid = Code::InvalidArgument;
    check(invalid, "does not fit parameter 2", &|it| it.bindings[0].parameter = 2);
    check(invalid, "does not fit parameter 4294967295", &|it| it.bindings[0].parameter = u32::MAX);
    check(invalid, "bound twice", &|it| it.bindings.push(it.bindings[0].clone()));
    for size in [0, 4092, 4100] {
        check(invalid, "does not fit parameter 0", &|it| resize(section(weight(it)), size));
        check(invalid, "bytes", &|it| resize(section(&mut it.constants[0]), size));
    }
    check(invalid, "constant_0", &|it| it.constants.clear());
    check(invalid, "supply the weights", &|it| it.holds_tensors = false);
    check(Code::FailedPrecondition, "newer layout", &|it| weight(it).layout = 1);
    check(Code::DataLoss, "program", &|it| it.program = None);
    check(Code::DataLoss, "fingerprint", &|it| it.fingerprint.truncate(31));
    check(Code::DataLoss, "weight", &|it| it.bindings[0].tensor = None);
    check(Code::DataLoss, "weight", &|it| section(weight(it)).offset = u64::MAX);
    check(Code::DataLoss, "weight", &|it| section(weight(it)).size = u64::MAX);
    check(Code::DataLoss, "constant 0", &|it| {
        section(&mut it.constants[0]).digest = section(weight(it)).digest.clone();
    });
    check(Code::DataLoss, "overlap", &|it| {
        for size in 4000..4020 {
            it.constants.push(it.constants[0].clone());
            resize(section(it.constants.last_mut().unwrap()), size);
        }
    });
}

#[test]
fn a_forged_fingerprint_or_plan_reaches_no_other_program() {
    let (forger, _) = open(&[]);
    let [victim, forged] = [1, 2].map(|amount| compile(&forger, &adder(amount)));
    let blob = forged.serialize(Parts::ALL).unwrap();
    let bytes = rewritten(&blob, &[], |it| it.fingerprint = victim.fingerprint().to_vec().into());

    let directory = tempfile::tempdir().unwrap();
    let cached =
        || open_with(Settings { cache: true, cache_dir: Some(directory.path().into()), ..settings(&[]) }).0;
    // Each has the caches to itself once, and then meets what the other left in memory and on disk.
    for (client, options) in
        [(cached(), LoadOptions::default()), (cached(), distrust()), (cached(), distrust())]
    {
        let first = load(&client, bytes.clone(), &options).unwrap();
        let honest = compile(&client, &adder(1));
        let second = load(&client, bytes.clone(), &options).unwrap();
        check_adder(&first, 2);
        check_adder(&honest, 1);
        check_adder(&second, 2);
        if options.ignore_program_cache {
            assert!(first.fingerprint() == forged.fingerprint() && honest.statistics().queued == 1);
        }
    }

    // The same manifest and plan, with another program.
    let text = blob.program().unwrap().to_vec();
    let lie = victim.serialize(Parts::ALL).unwrap();
    let offset = (lie.bytes().len() as u64).next_multiple_of(4096);
    let digest = blake3::hash(&text).as_bytes().to_vec().into();
    let program = Section { offset: offset - 4096, size: text.len() as u64, digest };
    let mut bytes = rewritten(&lie, &[], |it| it.program = Some(program));
    bytes.resize(offset as usize, 0);
    bytes.extend(text);
    let client = cached();
    check_adder(&load(&client, bytes.clone(), &LoadOptions::default()).unwrap(), 1);
    check_adder(&load(&client, bytes, &distrust()).unwrap(), 2);
    check_adder(&compile(&cached(), &adder(2)), 2);
}

#[test]
fn another_release_may_add_fields_and_sections_and_fingerprint_differently() {
    let (model, (client, _)) = (Model::new(), open(&[]));
    let blob = model.compile(&client).serialize(Parts::ALL).unwrap();
    let field_15 = [15 << 3 | 2, 3, 1, 2, 3];
    let mut bytes = rewritten(&blob, &field_15, |it| {
        it.fingerprint = vec![7; 32].into();
        it.program_cache.as_mut().unwrap().compiler_build = "another".into();
    });
    bytes.extend([9; 10_000]);
    let loaded = load(&open(&[]).0, bytes, &LoadOptions::default()).unwrap();
    assert!(loaded.fingerprint() == &[7; 32] && loaded.load_report().plan.reason.contains("build another"));
    model.check(&loaded);
}
