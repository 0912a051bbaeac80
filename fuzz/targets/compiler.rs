//! Accepted programs, through the whole compiler and its audit of barriers and memory.

#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use vkpjrt::target::{Family, MatrixShape, Target};
use vkpjrt_fuzz::{accepted, lower, mutate_text, on_compile_stack};

/// The poorest device of each family, one like lavapipe, and a large GPU.
fn targets() -> [Target; 4] {
    let rich = |family, lanes| Target {
        subgroup_size: Some(lanes),
        max_workgroup_size: 1024,
        shared_memory_bytes: 32 << 10,
        int64: true,
        float64: true,
        storage8: true,
        storage16: true,
        float32_atomic_add: true,
        ..Target::baseline(family)
    };
    let matrix = |depth| Some(MatrixShape { rows: 16, columns: 16, depth });
    [
        Target::baseline(Family::Cpu),
        Target::baseline(Family::Gpu),
        Target { max_texels: 1 << 27, iteration_limit: Some(65_535), ..rich(Family::Cpu, 8) },
        Target {
            compute_units: 132,
            max_allocation_bytes: 1 << 40,
            matrix_f16: matrix(16),
            matrix_i8: matrix(32),
            ..rich(Family::Gpu, 32)
        },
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
