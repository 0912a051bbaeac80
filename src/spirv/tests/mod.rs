//! Tests that need no driver: they interpret the scalar program, or pass its SPIR-V to `spirv-val`.

mod elements;
mod float_modes;
mod interpreter;
mod maths;
mod modules;
mod narrow;
mod structure;

use self::interpreter::{Arithmetic, interpret};
use super::{Access, Builder, Scalar};
use crate::ir::{Element, Packing, ScalarOp};
use crate::target::{Capabilities, Family, Target};

/// The baseline with f64.
fn plain_target() -> Target {
    let capabilities = Capabilities { float64: true, ..Capabilities::baseline() };
    Target { capabilities, ..Target::baseline(Family::Gpu) }
}

fn full_target(family: Family) -> Target {
    let capabilities = Capabilities {
        subgroup_sizes: vec![8],
        exact_division: family == Family::Cpu,
        max_texels: 1 << 20,
        int64: true,
        float64: true,
        storage8: true,
        storage16: true,
        float32_atomic_add: true,
        preserves_specials32: true,
        preserves_specials64: true,
        ..Capabilities::baseline()
    };
    Target { capabilities, ..Target::baseline(family) }
}

/// Applies an operation to each row of operands, which the kernel loads from memory.
fn apply<const N: usize>(
    target: &Target,
    arithmetic: Arithmetic,
    op: ScalarOp,
    element: Element,
    rows: &[[u64; N]],
) -> Vec<u64> {
    let (b, result) = (Builder::new(target), op.result(&[element; N]).unwrap());
    let input = b.buffer(element, N * rows.len(), Access::Read);
    let output = b.buffer(result, rows.len(), Access::Write);
    b.repeat(rows.len() as u32, |row| {
        let operands: Vec<_> =
            (0..N as u32).map(|column| input.load(row * N as u32, column, false)).collect();
        output.store(row, 0, Scalar::apply(op, &operands));
    });
    let mut memory = [to_bytes(element, rows.as_flattened()), to_bytes(result, &vec![u64::MAX; rows.len()])];
    interpret(&b, arithmetic, &mut memory);
    from_bytes(result, &memory[1])[..rows.len()].to_vec()
}

/// Padded as a binding is.
fn to_bytes(element: Element, values: &[u64]) -> Vec<u8> {
    let host: Vec<u8> =
        values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(element.bytes())).collect();
    let mut bytes = vec![0; element.device_bytes(values.len()) as usize];
    Packing::of(element).pack(&host, &mut bytes);
    bytes.resize(bytes.len().next_multiple_of(16), 0);
    bytes
}

fn from_bytes(element: Element, bytes: &[u8]) -> Vec<u64> {
    let mut host = vec![0; bytes.len() * Packing::of(element).ratio()];
    Packing::of(element).unpack(bytes, &mut host);
    host.chunks(element.bytes()).map(interpreter::little_endian).collect()
}

fn real_elements() -> impl Iterator<Item = Element> {
    Element::all().filter(|element| !matches!(element, Element::Complex(_) | Element::Token))
}

/// The same well-mixed bits on every run.
fn random_bits(seed: &str) -> impl Iterator<Item = u64> + use<> {
    let mut stream = blake3::Hasher::new().update(seed.as_bytes()).finalize_xof();
    let block = move || {
        let mut bytes = [0; 512];
        stream.fill(&mut bytes);
        from_bytes(Element::U64, &bytes)
    };
    std::iter::repeat_with(block).flatten()
}
