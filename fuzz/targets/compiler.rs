//! Accepted programs, through the whole compiler and its audit of barriers and memory.

#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use vkpjrt::ir::Graph;
use vkpjrt::target::{Family, Profile, Target};
use vkpjrt_fuzz::{accepted, lower, mutate_text, on_compile_stack};

/// An SVD of 46,341 rows expands to far more. With coverage counters and audits that takes over a minute,
/// which would count as a hang.
const MOST_NODES: usize = 3000;

fn size(graph: &Graph) -> usize {
    graph.nodes().map(|(_, node)| 1 + node.op.graphs().iter().map(|inner| size(inner)).sum::<usize>()).sum()
}

/// The poorest device of each family, and the real ones.
fn targets() -> Vec<Target> {
    let baselines = [Family::Cpu, Family::Gpu].map(Target::baseline);
    baselines.into_iter().chain(Profile::all().iter().map(Profile::target)).collect()
}

fuzz_target!(|source: &[u8]| on_compile_stack(|| {
    let Some(program) = lower(source).filter(|it| size(&it.graph) <= MOST_NODES) else { return };
    let targets = targets();
    let target = &targets[usize::from(blake3::hash(source).as_bytes()[0]) % targets.len()];
    accepted(vkpjrt::compiler::compile(&program, target, &Default::default(), &mut |_, _| Ok(())));
}));

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mutate_text(data, size, max_size, seed, 0.95)
});
