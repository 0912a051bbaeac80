//! Writes the live nodes of a scalar program as a SPIR-V module.

mod buffers;
mod callbacks;
mod float_modes;
pub(super) mod glsl;
mod inputs;
mod matrices;
mod narrow;
mod order;
mod places;
mod push_constants;
mod texels;
mod writer;

use rspirv::spirv::{
    BuiltIn, Capability, ExecutionMode, LoopControl, Op as Core, Scope, SelectionControl, Word,
};
use smallvec::SmallVec;

use self::buffers::Buffers;
pub(super) use self::order::with_late_conditions;
use self::push_constants::PushConstants;
use self::writer::{IdRef, Writer};
use super::Dialect;
use super::buffer::Binding;
use super::code::{BlockId, Code, Id, Node, Op, ROOT, Type};
use super::liveness::Liveness;
use crate::error::{Result, ensure};
use crate::plan::Kernel;
use crate::target::Target;

pub fn kernel(
    code: &Code,
    bindings: &[Binding],
    target: &Target,
    dialect: Dialect,
    workgroup_size: u32,
) -> Result<(Kernel, Vec<u32>)> {
    glsl::check(code)?;
    let liveness = Liveness::of(code);
    let is_live_matrix =
        |(id, node): (Id, &Node)| matches!(node.kind, Type::Matrix(_)) && liveness.is_live(id);
    let mut emitter = Emitter {
        code,
        bindings,
        target,
        dialect,
        workgroup_size,
        vulkan_memory_model: code.iter().any(is_live_matrix),
        liveness,
        writer: Writer::new(),
        results: vec![0; code.nodes.len()],
        built_ins: Vec::new(),
        buffers: Buffers::default(),
        shared_bytes: 0,
        push_constants: PushConstants::default(),
    };
    emitter.open_buffers();
    emitter.block(ROOT);
    emitter.declare_float_modes();
    emitter.finish()
}

struct Emitter<'a> {
    code: &'a Code,
    bindings: &'a [Binding],
    target: &'a Target,
    dialect: Dialect,
    workgroup_size: u32,
    /// Cooperative matrices need it. Barriers then order only the accesses that are marked for it.
    vulkan_memory_model: bool,
    liveness: Liveness,
    writer: Writer,
    /// The SPIR-V id of each node that has been written.
    results: Vec<Word>,
    built_ins: Vec<(BuiltIn, Word)>,
    buffers: Buffers,
    shared_bytes: u64,
    push_constants: PushConstants,
}

impl Emitter<'_> {
    fn finish(self) -> Result<(Kernel, Vec<u32>)> {
        let Self { mut writer, target, workgroup_size, shared_bytes, .. } = self;
        ensure!(
            shared_bytes <= target.capabilities.shared_memory_bytes.into(),
            Internal,
            "a kernel needs {shared_bytes} bytes of shared memory, and the device has {}",
            target.capabilities.shared_memory_bytes
        );
        let uses_subgroups = writer.has(Capability::GroupNonUniform);
        let subgroup_size =
            self.dialect.subgroup_size.filter(|&size| uses_subgroups && workgroup_size.is_multiple_of(size));
        ensure!(
            subgroup_size.is_some() == uses_subgroups,
            Internal,
            "a kernel needs whole subgroups, and a workgroup of {workgroup_size} is not sure to have them"
        );
        writer.execution_mode(ExecutionMode::LocalSize, &[workgroup_size, 1, 1]);
        let spirv = writer.finish();
        let (texel_bindings, sizes) = (self.buffers.texel_bindings, self.push_constants.sizes);
        Ok((Kernel { spirv, texel_bindings, subgroup_size, size_count: sizes.len() as u32 }, sizes))
    }

    fn block(&mut self, block: BlockId) {
        for id in with_late_conditions(self.code, &self.liveness, block) {
            self.results[id.0 as usize] = self.node(id).unwrap_or(0);
        }
    }

    fn result(&self, id: Id) -> Word {
        self.results[id.0 as usize]
    }

    /// Writes a node and gives its result, if it has one.
    fn node(&mut self, id: Id) -> Option<Word> {
        let node = &self.code[id];
        let operands: SmallVec<[Word; 4]> =
            node.operands.iter().map(|&operand| self.result(operand)).collect();
        Some(match node.op {
            Op::Constant(bits) => self.writer.constant(node.kind, bits),
            Op::Input(input) => self.input(input),
            Op::Core(Core::SDot) => self.dot_of_bytes(&operands),
            Op::NarrowToF16 => self.narrow_to_f16(node, operands[0]),
            Op::Core(_) | Op::Glsl(_) => self.arithmetic(node, &operands),
            Op::Subgroup(op) => self.subgroup(op, node.kind, &operands),
            Op::Component(_) if self.narrowed_lane(node.operands[0]).is_some() => operands[0],
            Op::Component(lane) => self.writer.component(node.kind, operands[0], lane),
            Op::MultiplyHigh => self.with_high_word(Core::UMulExtended, &operands).1,
            Op::Divide64 => self.divide64(operands[0], operands[1]),
            Op::Address(binding) => self.address(binding, node),
            Op::Load(offset) => self.load(id, offset),
            Op::LoadNarrow { offset, bytes } => self.load_narrow(node, offset, bytes),
            Op::Atomic(op) => return self.binding_atomic(op, node, &operands[1..]),
            Op::SharedAtomic(op) => return self.shared_atomic(op, &operands),
            Op::Variable | Op::Shared { .. } => self.place(node),
            Op::Read => self.read(node, &operands),
            Op::MatrixLoad(layout) => self.load_matrix(node, layout),
            Op::MatrixMultiplyAdd => self.multiply_matrices(node.kind, &operands),
            Op::MatrixMap(callback) => self.map_matrices(node, callback),
            Op::MatrixReduce(callback, line) => self.reduce_matrix(node, callback, line),
            Op::MatrixConvert => self.convert_matrix(node.kind, operands[0]),
            Op::Parameter => self.result(id),
            _ => {
                self.statement(node, &operands);
                return None;
            }
        })
    }

    /// Writes a node that has no result.
    fn statement(&mut self, node: &Node, operands: &[Word]) {
        match node.op {
            Op::MatrixStore(layout) => self.store_matrix(node, layout),
            Op::Write => self.write(node, operands),
            Op::Store { offset, bytes } => self.store(node, offset, bytes),
            Op::Barrier { buffers } => self.barrier(buffers),
            Op::If(then, otherwise) => self.branch(operands[0], then, otherwise),
            Op::Loop(first, second) => self.repeat(first, node.operands[0], second),
            Op::Removed => {}
            op => unreachable!("{op:?} has a result"),
        }
    }

    fn arithmetic(&mut self, node: &Node, operands: &[Word]) -> Word {
        let result_type = self.writer.value_type(node.kind, node.lanes);
        let result = match node.op {
            Op::Glsl(op) => self.writer.glsl(op, result_type, operands),
            Op::Core(op) => self.writer.compute(op, result_type, operands),
            op => unreachable!("{op:?} is not arithmetic"),
        };
        self.forbid_rewriting(node, result);
        result
    }

    fn subgroup(&mut self, op: Core, kind: Type, operands: &[Word]) -> Word {
        self.writer.require(Capability::GroupNonUniform);
        self.writer.require(Capability::GroupNonUniformShuffle);
        let (result_type, scope) = (self.writer.value_type(kind, 1), self.writer.u32(Scope::Subgroup as u32));
        self.writer.compute(op, result_type, &[scope, operands[0], operands[1]])
    }

    /// A relaxed atomic instruction on a value of the type `content`.
    fn atomic(
        &mut self,
        op: Core,
        content: Word,
        pointer: Word,
        scope: Scope,
        values: &[Word],
    ) -> Option<Word> {
        let (scope, relaxed) = (self.writer.u32(scope as u32), self.writer.u32(0));
        let orderings = if op == Core::AtomicCompareExchange { 2 } else { 1 };
        let operands = [&[pointer, scope], &[relaxed; 2][..orderings], values].concat();
        if op == Core::AtomicStore {
            self.writer.statement(op, operands.into_iter().map(IdRef));
            return None;
        }
        Some(self.writer.compute(op, content, &operands))
    }

    /// The low and high words of a sum or product.
    fn with_high_word(&mut self, op: Core, operands: &[Word]) -> (Word, Word) {
        let word = self.writer.value_type(Type::U32, 1);
        let pair = self.writer.declare(Core::TypeStruct, [IdRef(word), IdRef(word)]);
        let both = self.writer.compute(op, pair, operands);
        (self.writer.component(Type::U32, both, 0), self.writer.component(Type::U32, both, 1))
    }

    fn divide64(&mut self, dividend: Word, divisor: Word) -> Word {
        let (wide, words) = (self.writer.unsigned(64), self.writer.value_type(Type::U32, 2));
        let operands = [dividend, divisor].map(|words| self.writer.compute(Core::Bitcast, wide, &[words]));
        let quotient = self.writer.compute(Core::UDiv, wide, &operands);
        self.writer.compute(Core::Bitcast, words, &[quotient])
    }

    fn branch(&mut self, condition: Word, then: BlockId, otherwise: BlockId) {
        let [yes, no, merge] = [(); 3].map(|()| self.writer.id());
        self.writer.statement(Core::SelectionMerge, [IdRef(merge), SelectionControl::NONE.into()]);
        self.writer.statement(Core::BranchConditional, [condition, yes, no].map(IdRef));
        for (label, block) in [(yes, then), (no, otherwise)] {
            self.writer.begin_block(label);
            self.block(block);
            self.writer.statement(Core::Branch, [IdRef(merge)]);
        }
        self.writer.begin_block(merge);
    }

    fn repeat(&mut self, first: BlockId, condition: Id, second: BlockId) {
        let [header, start, rest, again, merge] = [(); 5].map(|()| self.writer.id());
        self.jump(header, header);
        self.writer.statement(Core::LoopMerge, [IdRef(merge), IdRef(again), LoopControl::DONT_UNROLL.into()]);
        self.jump(start, start);
        self.block(first);
        self.writer.statement(Core::BranchConditional, [self.result(condition), rest, merge].map(IdRef));
        self.writer.begin_block(rest);
        self.block(second);
        self.jump(again, again);
        self.jump(header, merge);
    }

    /// Ends the block with a branch, and begins the block `next`.
    fn jump(&mut self, to: Word, next: Word) {
        self.writer.statement(Core::Branch, [IdRef(to)]);
        self.writer.begin_block(next);
    }
}
