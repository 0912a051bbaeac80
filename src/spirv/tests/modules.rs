//! The SPIR-V that is written: it passes `spirv-val`, and reaches memory the way each target likes.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Write};
use std::process::Command;

use rspirv::binary::Disassemble;
use rspirv::spirv::{Capability, GlslStd450Op as Glsl, Op};

use super::{full_target, plain_target, real_elements};
use crate::ir::{Binary, Comparison, Element, Float, ScalarOp, Unary};
use crate::plan::Kernel;
use crate::spirv::code::Type;
use crate::spirv::emit::glsl::TRUSTED;
use crate::spirv::{Access, Builder, Layout, Scalar};
use crate::target::{Family, MatrixUnit, Target};

const HEADER_WORDS: usize = 5;

fn targets() -> [Target; 3] {
    [plain_target(), full_target(Family::Gpu), full_target(Family::Cpu)]
}

pub fn validate(kernel: &Kernel) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(&kernel.spirv.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>()).unwrap();
    match Command::new("spirv-val").args(["--target-env", "vulkan1.2"]).arg(file.path()).output() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            writeln!(std::io::stderr(), "skipped validation: spirv-val is not on the PATH").unwrap();
        }
        output => {
            let output = output.unwrap();
            let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
            let is_unknown =
                |it: &Capability| said.contains(&format!("Invalid capability operand: {}", *it as u32));
            let recent =
                [Capability::CooperativeMatrixKHR, Capability::FloatControls2, Capability::BFloat16TypeKHR];
            if let Some(unknown) = recent.into_iter().find(is_unknown) {
                writeln!(std::io::stderr(), "skipped validation: this spirv-val predates {unknown:?}")
                    .unwrap();
            } else {
                assert!(output.status.success(), "{said}");
            }
        }
    }
}

pub fn disassemble(kernel: &Kernel) -> String {
    // rspirv cannot load `OpExecutionModeId`, but reads the same operands after `OpExecutionMode`.
    let (mut words, mut start) = (kernel.spirv.to_vec(), HEADER_WORDS);
    while let Some(first) = words.get_mut(start) {
        if *first & 0xffff == Op::ExecutionModeId as u32 {
            *first = *first & !0xffff | Op::ExecutionMode as u32;
        }
        start += (*first >> 16) as usize;
    }
    rspirv::dr::load_words(&words).unwrap().disassemble()
}

fn operations() -> Vec<ScalarOp> {
    use {Binary::*, Unary::*};
    let exact = [
        Abs,
        Negate,
        Sign,
        Not,
        CountLeadingZeros,
        CountOnes,
        IsFinite,
        Ceil,
        Floor,
        RoundEven,
        RoundAwayFromZero,
    ];
    let maths = [Sqrt, Rsqrt, Cbrt, Exp, Exp2, Expm1, Log, Log2, Log1p, Logistic, Sin, Cos, Tan, Tanh];
    let arithmetic = [Add, Multiply, Max, Min, Subtract, Divide, Remainder, Power, Atan2];
    let bitwise = [And, Or, Xor, ShiftLeft, ShiftRightArithmetic, ShiftRightLogical];
    let comparisons = [(Comparison::Ne, false), (Comparison::Le, false), (Comparison::Lt, true)];
    (exact.into_iter().chain(maths).map(ScalarOp::Unary))
        .chain(arithmetic.into_iter().chain(bitwise).map(ScalarOp::Binary))
        .chain(comparisons.map(|(comparison, total_order)| ScalarOp::Compare { comparison, total_order }))
        .chain(real_elements().flat_map(|to| [ScalarOp::Convert(to), ScalarOp::Bitcast(to)]))
        .chain([
            ScalarOp::Select,
            ScalarOp::Fma,
            ScalarOp::ReducePrecision { exponent_bits: 3, mantissa_bits: 1 },
        ])
        .collect()
}

pub fn every_operation(target: &Target) -> Kernel {
    let elements = [
        Element::Bool,
        Element::Signed(8),
        Element::U32,
        Element::I64,
        Element::F16,
        Element::F32,
        Element::F64,
    ];
    let b = Builder::new(target);
    for element in elements.into_iter().chain([Element::Float(Float::F8E4M3FNUZ)]) {
        let input = b.buffer(element, 256, Access::Read);
        let operands = [
            input.load(b.local_index(), 0, false),
            input.load(b.local_index(), 1, false),
            b.constant(element, 0),
        ];
        for (op, count) in operations().into_iter().flat_map(|op| [1, 2, 3].map(|count| (op, count))) {
            if let Some(result) = op.result(&vec![element; count]) {
                b.buffer(result, 64, Access::Write).store(
                    b.local_index(),
                    0,
                    Scalar::apply(op, &operands[..count]),
                );
            }
        }
    }
    let weights = b.buffer(Element::F32, 64, Access::Write);
    let weight = weights.load(b.local_index(), 0, false).value().rough_exp();
    weights.store(b.local_index(), 0, Scalar::from_value(Element::F32, weight));
    b.finish(64).unwrap()
}

#[test]
fn every_operation_is_valid() {
    for target in &targets()[..2] {
        validate(&every_operation(target));
    }
}

#[test]
fn the_manual_lists_the_built_ins_that_kernels_use() {
    let section = include_str!("../../../docs/numerics.md").split("## What the driver computes").nth(1);
    let rows = section.unwrap().lines().take_while(|line| !line.starts_with("## "));
    let listed: BTreeSet<_> = (rows.filter(|line| line.starts_with("| `")))
        .flat_map(|row| {
            let cells: Vec<_> = row.split(" | ").collect();
            let names = cells[0].split('`').skip(1).step_by(2);
            names.map(move |name| format!("{name} on {}", cells[1]))
        })
        .collect();
    let describe = |(op, kinds): (Glsl, &[Type])| {
        let kinds: Vec<_> = kinds.iter().map(|kind| format!("{kind:?}").to_lowercase()).collect();
        format!("{op:?} on {}", kinds.join(", "))
    };
    assert_eq!(listed, TRUSTED.map(describe).into());
    let text = disassemble(&every_operation(&full_target(Family::Cpu)));
    for (op, _) in TRUSTED {
        assert!(text.contains(&format!(" {op:?} ")), "no operation uses {op:?}");
    }
}

fn every_access(target: &Target) -> Kernel {
    let b = Builder::new(target);
    let index = b.local_index() + b.workgroup_id(1);
    for (element, count) in real_elements().map(|element| (element, 512)).chain([(Element::F32, 1 << 30)]) {
        let (input, output) =
            (b.buffer(element, count, Access::Read), b.buffer(element, count, Access::Coherent));
        let shared = b.shared(element, 8);
        shared.store(index, input.load(index * 4, 9, true));
        let variable = b.variable(output.load(index, 1, false));
        b.repeat(3, |trip| b.when(trip.lt(index), || shared.store(trip, variable.get())));
        b.barrier();
        output.store4(index * 4, 4, [4, 5, 6, 7].map(|offset| input.load(index * 4, offset, true)));
        b.memory_barrier();
        if element.bits() <= 32 {
            let bins = b.shared_atomic(element, 8);
            bins.atomic_update(index, |old| old.binary(Binary::Max, shared.load(index)));
            output.atomic_add(index, bins.load(index));
        }
        if element.bits() == 32 {
            let claimed = b.shared(Element::U32, 8).compare_exchange(index, b.u32(0), index);
            output.atomic_store(claimed, variable.get());
        }
        if target.capabilities.subgroup_size().is_some() {
            variable.set(variable.get().shuffle(b.subgroup_lane() ^ b.subgroup_id()).shuffle_xor(1));
        }
        output.store(index, 3, variable.get());
    }
    b.finish(64).unwrap()
}

#[test]
fn every_access_is_valid_and_reproducible() {
    for target in targets() {
        let kernel = every_access(&target);
        validate(&kernel);
        assert!(kernel == every_access(&target));
        assert_eq!(kernel.subgroup_size, target.capabilities.subgroup_size());
    }
}

#[test]
fn wide_loads_take_the_form_that_suits_the_target() {
    let copy = |target: &Target, lanes: [u32; 4]| {
        let b = Builder::new(target);
        let output = b.buffer(Element::F32, 1 << 24, Access::Write);
        for (count, access) in
            [(64, Access::Read), (64, Access::ReadInPlace), (128, Access::Read), (1 << 24, Access::Read)]
        {
            let (input, base) = (b.buffer(Element::F32, count, access), b.local_index() * 4);
            output.store4(base, 0, lanes.map(|lane| input.load(base, lane, true)));
        }
        b.finish(8).unwrap()
    };
    let wide_accesses = |kernel: &Kernel| disassemble(kernel).matches("Aligned 16").count();
    let [cpu, gpu] = [Family::Cpu, Family::Gpu].map(|family| copy(&full_target(family), [0, 1, 2, 3]));
    assert_eq!((wide_accesses(&cpu), cpu.texel_bindings), (6, vec![1, 3]));
    assert_eq!((wide_accesses(&gpu), gpu.texel_bindings), (8, vec![]));
    assert_eq!(wide_accesses(&copy(&full_target(Family::Gpu), [2; 4])), 4);
}

#[test]
fn cooperative_matrices_are_valid() {
    for (input, sum) in
        [(Element::F16, Element::F32), (Element::BF16, Element::F32), (Element::Signed(8), Element::I32)]
    {
        let mut target = full_target(Family::Gpu);
        target.capabilities.matrix_units = vec![MatrixUnit { input, sum, rows: 16, columns: 8, depth: 32 }];
        let b = Builder::new(&target);
        let (source, output) = (b.buffer(input, 1024, Access::Read), b.buffer(sum, 128, Access::Coherent));
        let (operands, sums, lane) = (b.matrix_memory(input, 128), b.shared(sum, 128), b.local_index());
        let accumulator = b.matrix_accumulator(input);
        b.repeat(2, |trip| {
            let quad = [0, 1, 2, 3].map(|offset| source.load(trip * 512 + lane * 4, offset, true));
            operands.store(lane, operands.pack(quad));
            b.barrier();
            let left = operands.load_left(b.u32(0), 32, Layout::RowMajor);
            accumulator.multiply_add(left, operands.load_right(trip * 256, 32, Layout::ColumnMajor));
            b.barrier();
        });
        accumulator.store(sums, b.u32(0), 8);
        b.memory_barrier();
        output.store(lane, 0, sums.load(lane));
        output.atomic_add(lane, sums.load(lane));
        let kernel = b.finish(128).unwrap();
        validate(&kernel);
        assert!(disassemble(&kernel).contains("OpCooperativeMatrixMulAddKHR"));
        assert_eq!(kernel.subgroup_size, Some(8));
    }
}
