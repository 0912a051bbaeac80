//! Runs the live nodes of a scalar program as one invocation.

use std::collections::HashMap;

use rspirv::spirv::{GlslStd450Op as Glsl, Op as Core};

use crate::ir::Float;
use crate::spirv::Builder;
use crate::spirv::code::{BlockId, Code, Id, Node, Op, ROOT, Type};
use crate::spirv::evaluate::evaluate;
use crate::spirv::liveness::Liveness;

/// The ways in which Vulkan lets devices differ.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arithmetic {
    Fused,
    /// A multiply-add rounds twice.
    Unfused,
    /// As on a GPU: subnormals are zeros, and quotients and roots come from a rough reciprocal.
    Rough,
}

type Lanes = [u64; 4];

pub fn interpret(builder: &Builder, arithmetic: Arithmetic, memory: &mut [Vec<u8>]) {
    let code = &*builder.code.borrow();
    Machine {
        code,
        liveness: Liveness::of(code),
        arithmetic,
        memory,
        values: vec![[0; 4]; code.nodes.len()],
        shared: HashMap::new(),
    }
    .block(ROOT);
}

pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |value, &byte| (value << 8) | u64::from(byte))
}

struct Machine<'a> {
    code: &'a Code,
    liveness: Liveness,
    arithmetic: Arithmetic,
    memory: &'a mut [Vec<u8>],
    /// A variable's entry is its content, and an address is its binding and byte offset.
    values: Vec<Lanes>,
    /// By array and index.
    shared: HashMap<(Id, u64), u64>,
}

impl Machine<'_> {
    fn block(&mut self, block: BlockId) {
        for &id in &self.code[block].nodes {
            if self.liveness.is_live(id) {
                self.values[id.0 as usize] = self.node(&self.code[id]);
            }
        }
    }

    fn value(&self, id: Id) -> Lanes {
        self.values[id.0 as usize]
    }

    fn node(&mut self, node: &Node) -> Lanes {
        let mut operands = [[0; 4]; 4];
        for (lanes, &id) in operands.iter_mut().zip(&node.operands) {
            *lanes = self.value(id);
        }
        let [a, b, c, d] = operands;
        let from = node.operands.first().map_or(node.kind, |&id| self.code[id].kind);
        let (join, split) =
            (|words: Lanes| words[0] | (words[1] << 32), |bits: u64| [bits & 0xffff_ffff, bits >> 32, 0, 0]);
        let scalar = |op, operands| match self.arithmetic {
            Arithmetic::Rough => evaluate_roughly(op, from, node.kind, operands),
            _ => evaluate(op, from, node.kind, operands).unwrap_or_else(|| panic!("{op:?}")),
        };
        let bits = match node.op {
            Op::Constant(bits) => bits,
            Op::Input(_) | Op::Variable | Op::Shared { .. } => 0,
            Op::Read if node.operands.len() == 2 => self.shared[&(node.operands[0], b[0])],
            Op::Read => return a,
            Op::Component(lane) => a[lane as usize],
            Op::Core(Core::CompositeConstruct) => return operands.map(|lanes| lanes[0]),
            Op::Core(Core::Bitcast) if node.kind == Type::F64 => join(a),
            Op::Core(Core::Bitcast) if from == Type::F64 => return split(a[0]),
            Op::Divide64 => return split(join(a) / join(b)),
            Op::Glsl(Glsl::UnpackHalf2x16)
                if self.arithmetic == Arithmetic::Rough && is_subnormal(Float::F16, a[0]) =>
            {
                (a[0] & 0x8000) << 16
            }
            Op::Glsl(Glsl::UnpackHalf2x16) => Float::F32.encode(Float::F16.decode(a[0])),
            Op::Glsl(Glsl::Fma) if self.arithmetic == Arithmetic::Unfused => {
                scalar(Op::Core(Core::FAdd), [scalar(Op::Core(Core::FMul), [a[0], b[0], 0]), c[0], 0])
            }
            Op::Address(binding) => return [binding.into(), join([a[0], b[0], 0, 0]), 0, 0],
            Op::Load(offset) => {
                let bytes = self.bytes(a, offset, 4 * u32::from(node.lanes));
                return std::array::from_fn(|lane| bytes.chunks(4).nth(lane).map_or(0, little_endian));
            }
            Op::LoadNarrow { offset, bytes } => little_endian(self.bytes(a, offset, bytes)),
            Op::Atomic(op) => {
                let word = self.bytes(a, 0, 4);
                let old = little_endian(word);
                word.copy_from_slice(&(after_atomic(op, old, b[0], c[0]) as u32).to_le_bytes());
                old
            }
            Op::SharedAtomic(op) => {
                let word = self.shared.get_mut(&(node.operands[0], b[0])).unwrap();
                std::mem::replace(word, after_atomic(op, *word, c[0], d[0]))
            }
            Op::Store { .. } | Op::Write | Op::If(..) | Op::Loop(..) => {
                self.statement(node, a, b);
                0
            }
            op => scalar(op, [a[0], b[0], c[0]]),
        };
        [bits, 0, 0, 0]
    }

    fn statement(&mut self, node: &Node, a: Lanes, b: Lanes) {
        match node.op {
            Op::Store { offset, bytes } => {
                let words = b.map(|word| (word as u32).to_le_bytes());
                self.bytes(a, offset, bytes).copy_from_slice(&words.as_flattened()[..bytes as usize]);
            }
            Op::If(then, otherwise) => self.block(if a[0] != 0 { then } else { otherwise }),
            Op::Loop(first, second) => {
                self.block(first);
                while self.value(node.operands[0])[0] != 0 {
                    self.block(second);
                    self.block(first);
                }
            }
            Op::Write if node.operands.len() == 3 => {
                self.shared.insert((node.operands[0], self.value(node.operands[2])[0]), b[0]);
            }
            _ => self.values[node.operands[0].0 as usize] = b,
        }
    }

    fn bytes(&mut self, [binding, start, ..]: Lanes, offset: u32, count: u32) -> &mut [u8] {
        let start = start as usize + offset as usize;
        assert!(start.is_multiple_of(count as usize), "{count} bytes at {start} are not aligned");
        &mut self.memory[binding as usize][start..][..count as usize]
    }
}

fn after_atomic(op: Core, old: u64, value: u64, expected: u64) -> u64 {
    match op {
        Core::AtomicLoad => old,
        Core::AtomicStore => value,
        Core::AtomicAnd => old & value,
        Core::AtomicOr => old | value,
        Core::AtomicIAdd => old + value,
        Core::AtomicCompareExchange if old == expected => value,
        Core::AtomicCompareExchange => old,
        _ => panic!("{op:?}"),
    }
}

fn evaluate_roughly(op: Op, from: Type, to: Type, operands: [u64; 3]) -> u64 {
    let exact = |op, operands| evaluate(op, from, to, operands).unwrap_or_else(|| panic!("{op:?}"));
    let format = match from {
        _ if op == Op::Core(Core::Bitcast) => return exact(op, operands),
        Type::F32 => Float::F32,
        Type::F64 => Float::F64,
        _ => return exact(op, operands),
    };
    let flush = |bits: u64| if is_subnormal(format, bits) { bits & format.layout().sign_bit() } else { bits };
    let rounded = |op, operands: [u64; 3]| flush(exact(op, operands.map(flush)));
    // The neighbour on the other side of the true value, so up to one unit off.
    let reciprocal = |x: u64| {
        let nearest = rounded(Op::Core(Core::FDiv), [format.encode(1.0), x, 0]);
        match libm::fma(format.decode(nearest), format.decode(x), -1.0) {
            _ if format.decode(nearest) == 0.0 || !format.decode(nearest).is_finite() => nearest,
            0.0 => nearest,
            excess if excess > 0.0 => nearest - 1,
            _ => nearest + 1,
        }
    };
    match op {
        _ if from != to => exact(op, operands.map(flush)),
        Op::Core(Core::FDiv) => rounded(Op::Core(Core::FMul), [operands[0], reciprocal(operands[1]), 0]),
        Op::Glsl(Glsl::Sqrt) => reciprocal(rounded(Op::Glsl(Glsl::InverseSqrt), operands)),
        _ => rounded(op, operands),
    }
}

pub fn is_subnormal(format: Float, bits: u64) -> bool {
    (1..1 << format.layout().mantissa_bits).contains(&(bits & (format.layout().sign_bit() - 1)))
}
