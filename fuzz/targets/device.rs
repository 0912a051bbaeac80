//! Accepted programs, run on arguments of extreme values with guard regions round every buffer.

#![no_main]

use std::collections::HashSet;
use std::sync::{LazyLock, Mutex};

use fastrand::Rng;
use libfuzzer_sys::{Corpus, fuzz_mutator, fuzz_target};
use vkpjrt::ir::{Digest, Graph, Op, Port};
use vkpjrt::runtime::{Buffer, Client, CompileOptions, Device, ExecuteOptions, HostArray};
use vkpjrt_fuzz::{accepted, client, lower, mutate_text, on_compile_stack};

const WORDS: [u32; 8] = [0, 1, 3, 1000, u32::MAX, 0x7fff_ffff, 0x8000_0000, 0x4000_0001];

static CLIENTS: LazyLock<[Client; 2]> = LazyLock::new(|| ["cpu", "gpu"].map(client));
/// The driver's compiler takes most of the time, so no program is run twice.
static SEEN: LazyLock<Mutex<HashSet<Digest>>> = LazyLock::new(Mutex::default);

/// A program is entitled to run for ever, but then it tells us nothing.
fn is_quick(graph: &Graph) -> bool {
    graph.nodes().len() < 200
        && graph.nodes().all(|(_, node)| {
            !matches!(node.op, Op::While { .. })
                && node.types.iter().all(|ty| ty.count() < 1 << 20)
                && node.op.graphs().iter().all(|graph| is_quick(graph))
        })
}

fn argument(device: &Device, port: &Port, random: &mut Rng) -> Option<Buffer> {
    let size = usize::try_from(port.ty.bytes()).ok().filter(|&size| size < 16 << 20)?;
    let words = std::iter::repeat_with(|| WORDS[random.usize(..WORDS.len())].to_le_bytes());
    let bytes: Vec<u8> = words.flatten().take(size).collect();
    accepted(Buffer::from_host(device, port.memory, port.ty.clone(), HostArray::dense(&bytes)))
}

fn run(source: &[u8]) -> Option<()> {
    let mut lowered = None;
    on_compile_stack(|| {
        lowered = lower(source).filter(|it| is_quick(&it.graph)).map(|it| (it.digest(), it.signature))
    });
    let (digest, signature) = lowered.filter(|&(digest, _)| SEEN.lock().unwrap().insert(digest))?;
    let client = &CLIENTS[usize::from(digest[0] % 2)];
    let (device, mut random) = (&client.devices()[0], Rng::with_seed(digest[1].into()));
    let executable = accepted(client.compile(device, source.to_vec().into(), &CompileOptions::default()))?;
    let ports = &signature.parameters;
    let arguments: Option<Vec<_>> = ports.iter().map(|port| argument(device, port, &mut random)).collect();
    let execution = accepted(executable.execute(&arguments?, ExecuteOptions::default()))?;
    execution.results.iter().try_for_each(|result| accepted(result.ready().wait()))
}

fuzz_target!(|source: &[u8]| -> Corpus { run(source).map_or(Corpus::Reject, |()| Corpus::Keep) });

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mutate_text(data, size, max_size, seed, 1.0)
});
