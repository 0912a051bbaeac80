//! Accepted programs, through the whole compiler and its audit of barriers and memory.

#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use vkpjrt::target::{Capabilities, Family, Target};
use vkpjrt_fuzz::{accepted, lower, mutate_text, on_compile_stack};

/// The poorest device of each family, one like lavapipe, and a large GPU.
fn targets() -> [Target; 4] {
    let rich = |family, lanes| {
        let capabilities = Capabilities {
            subgroup_sizes: vec![lanes],
            max_workgroup_subgroups: 32,
            max_workgroup_size: 1024,
            shared_memory_bytes: 32 << 10,
            max_texels: 1 << 27,
            int64: true,
            float64: true,
            ..Capabilities::baseline()
        };
        Target { capabilities, ..Target::baseline(family) }
    };
    [
        Target::baseline(Family::Cpu),
        Target::baseline(Family::Gpu),
        rich(Family::Cpu, 8),
        rich(Family::Gpu, 32),
    ]
}

fuzz_target!(|source: &[u8]| on_compile_stack(|| {
    let Some(program) = lower(source) else { return };
    let target = &targets()[usize::from(blake3::hash(source).as_bytes()[0]) % 4];
    accepted(vkpjrt::compiler::compile(&program, target, &mut |_, _| ()));
}));

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mutate_text(data, size, max_size, seed, 0.95)
});
