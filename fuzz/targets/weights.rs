//! Safetensors files, their indices and GGUF files, with each tensor made into a buffer and read back.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use vkpjrt::runtime::{Buffer, Client, Weights, match_names};
use vkpjrt_fuzz::{accepted, client};

static CLIENT: LazyLock<Client> = LazyLock::new(|| client("auto"));

fuzz_target!(|bytes: &[u8]| {
    // An index may name any file beside it, so it has a folder to itself.
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("weights");
    std::fs::write(&file, bytes).unwrap();
    let in_memory = accepted(Weights::from_bytes(&bytes.to_vec().into()));
    let Some(weights) = accepted(Weights::open(&file)) else { return };
    assert!(in_memory.is_none_or(|it| it.names() == weights.names()));
    let parameters: Vec<_> = weights.names().iter().map(|name| Some(format!("weights['{name}']"))).collect();
    accepted(match_names(&parameters, weights.names()));
    for name in weights.names() {
        if let Some(buffer) = accepted(Buffer::from_weights(&CLIENT.devices()[0], &weights, name)) {
            assert_eq!(buffer.to_vec().unwrap(), *weights.tensor(name).unwrap().1.bytes());
        }
    }
});

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let size = fuzzer_mutate(data, size, max_size);
    // A safetensors file starts with the length of its JSON header, which most mutations change.
    let end = data[..size].iter().rposition(|&byte| byte == b'}');
    if let Some(end) =
        end.filter(|&end| end >= 8 && data[7] == 0 && !data.starts_with(b"GGUF") && !seed.is_multiple_of(8))
    {
        data[..8].copy_from_slice(&(end as u64 - 7).to_le_bytes());
    }
    size
});
