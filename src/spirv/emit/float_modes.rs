//! Asks the driver for as much of IEEE 754 as it offers. By default Vulkan promises very little of it.

use rspirv::spirv::{
    Capability, Decoration, ExecutionMode, FPFastMathMode, GlslStd450Op as Glsl, Op as Core, Word,
};

use super::Emitter;
use crate::spirv::code::{Node, Op, Type};

impl Emitter<'_> {
    pub(super) fn declare_float_modes(&mut self) {
        let offers = &self.target.capabilities;
        self.declare_modes_of(Type::F32, offers.preserves_specials32, offers.rounds_to_even32);
        if self.writer.has(Capability::Float64) {
            self.declare_modes_of(Type::F64, offers.preserves_specials64, offers.rounds_to_even64);
        }
        if offers.preserves_subnormals16 && self.reads_f16() {
            self.writer.require(Capability::DenormPreserve);
            self.writer.execution_mode(ExecutionMode::DenormPreserve, &[16]);
        }
    }

    /// Drivers otherwise reassociate, and drop conversions and comparisons that look redundant.
    pub(super) fn forbid_rewriting(&mut self, node: &Node, result: Word) {
        let moves_bits = matches!(node.op, Op::Core(Core::Select | Core::Bitcast | Core::CompositeConstruct));
        let kinds = [node.kind, self.code[node.operands[0]].kind];
        let has_floats = kinds.iter().any(|kind| matches!(kind, Type::F32 | Type::F64));
        // `FPFastMathDefault` says it for the whole kernel, and may not be mixed with the decoration.
        if has_floats && !moves_bits && !self.target.capabilities.float_controls2 {
            self.writer.decorate(result, Decoration::NoContraction, None);
        }
    }

    fn declare_modes_of(&mut self, kind: Type, preserves_specials: bool, rounds_to_even: bool) {
        let (writer, bits) = (&mut self.writer, if kind == Type::F64 { 64 } else { 32 });
        if self.target.capabilities.float_controls2 {
            // Unlike `SignedZeroInfNanPreserve`, this also binds `Fma` and the rest of GLSL.std.450.
            let liberties = match preserves_specials {
                true => FPFastMathMode::NONE,
                false => FPFastMathMode::NOT_NAN | FPFastMathMode::NOT_INF | FPFastMathMode::NSZ,
            };
            writer.require(Capability::FloatControls2);
            writer.extension("SPV_KHR_float_controls2");
            let operands = [writer.value_type(kind, 1), writer.u32(liberties.bits())];
            writer.execution_mode_of_ids(ExecutionMode::FPFastMathDefault, &operands);
        } else if preserves_specials {
            writer.require(Capability::SignedZeroInfNanPreserve);
            writer.execution_mode(ExecutionMode::SignedZeroInfNanPreserve, &[bits]);
        }
        if rounds_to_even {
            writer.require(Capability::RoundingModeRTE);
            writer.execution_mode(ExecutionMode::RoundingModeRTE, &[bits]);
        }
    }

    fn reads_f16(&self) -> bool {
        let widens =
            |(id, node): (_, &Node)| node.op == Op::Glsl(Glsl::UnpackHalf2x16) && self.liveness.is_live(id);
        self.writer.has(Capability::Float16) || self.code.iter().any(widens)
    }
}
