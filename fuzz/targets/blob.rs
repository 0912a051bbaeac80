//! Blobs, loaded, merged and saved again. Most mutations put the digests right, as a forger would.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use prost::Message;
use vkpjrt::runtime::{Blob, Client, LoadOptions, Parts, blob_interface};
use vkpjrt::store::manifest::{Manifest, Section};
use vkpjrt_fuzz::{accepted, client, mutate_text, with_sizes};

const HEADER: usize = 48;
/// The manifest is kept small enough for the sections to stay here.
const SECTIONS: usize = 4096;

static CLIENT: LazyLock<Client> = LazyLock::new(|| client("auto"));

fn load(blob: &Blob) -> Option<()> {
    let (device, entry) = (&CLIENT.devices()[0], Some(blob.entry().to_owned()));
    accepted(blob_interface(blob));
    let options = LoadOptions { entry, ignore_program_cache: true, ..LoadOptions::default() };
    let executable = accepted(CLIENT.deserialize(device, blob, &options))?;
    accepted(
        executable.specialize(&with_sizes(executable.signature(), executable.fingerprint()[0].into()), &None),
    );
    let saved = accepted(executable.serialize(Parts::ALL))?;
    let again = CLIENT.deserialize(device, &saved, &LoadOptions::default()).unwrap();
    assert_eq!(again.signature(), executable.signature());
    Some(())
}

fn forge(blob: &mut [u8], seed: u32) -> Option<()> {
    let mut manifest = Blob::from_bytes(blob.to_vec().into()).ok()?.manifest().clone();
    let (head, sections) = blob.split_at_mut_checked(SECTIONS)?;
    if seed.is_multiple_of(2) {
        let mut encoded = manifest.encode_to_vec();
        let size = encoded.len();
        encoded.resize(SECTIONS, 0);
        let size = fuzzer_mutate(&mut encoded, size, SECTIONS);
        manifest = Manifest::decode(&encoded[..size]).ok()?;
    } else {
        let program = manifest.program.as_mut()?;
        let text = content(sections, program)?;
        program.size = mutate_text(text, text.len(), text.len(), seed, 0.5) as u64;
    }
    correct_digests(&mut manifest, sections);
    let encoded = manifest.encode_to_vec();
    head.get_mut(HEADER..HEADER + encoded.len())?.copy_from_slice(&encoded);
    head[12..16].copy_from_slice(&(encoded.len() as u32).to_le_bytes());
    head[16..HEADER].copy_from_slice(blake3::hash(&encoded).as_bytes());
    Some(())
}

fn correct_digests(manifest: &mut Manifest, sections: &mut [u8]) {
    let bound = manifest.bindings.iter_mut().filter_map(|binding| binding.tensor.as_mut());
    let tensors = bound.chain(&mut manifest.constants).filter_map(|tensor| tensor.section.as_mut());
    for section in tensors.chain(&mut manifest.program) {
        if let Some(bytes) = content(sections, section) {
            section.digest = blake3::hash(bytes).as_bytes().to_vec().into();
        }
    }
    manifest.other_functions.iter_mut().for_each(|other| correct_digests(other, sections));
}

fn content<'a>(sections: &'a mut [u8], section: &Section) -> Option<&'a mut [u8]> {
    sections
        .get_mut(section.offset as usize..)?
        .get_mut(..section.size as usize)
        .filter(|bytes| !bytes.is_empty())
}

fuzz_target!(|bytes: &[u8]| {
    let Some(blob) = accepted(Blob::from_bytes(bytes.to_vec().into())) else { return };
    let merged = accepted(Blob::merge(&[(blob.clone(), None)]));
    for blob in [blob].into_iter().chain(merged) {
        blob.functions().take(4).for_each(|function| _ = load(&function));
    }
});

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let forged = seed % 8 < 6 && forge(&mut data[..size.min(max_size)], seed).is_some();
    if forged { size.min(max_size) } else { fuzzer_mutate(data, size, max_size) }
});
