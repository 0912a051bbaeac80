//! Asks the driver for as much of IEEE 754 as it offers. By default Vulkan promises very little of it.

use rspirv::spirv::{
    Capability, Decoration, ExecutionMode, FPFastMathMode, GlslStd450Op as Glsl, Op as Core, Word,
};

use super::Emitter;
use crate::spirv::code::{Node, Op, Type};

impl Emitter<'_> {
    pub(super) fn declare_float_modes(&mut self) {
        let offers = &self.target.capabilities;
        let has_f64 = self.writer.has(Capability::Float64);
        let narrows_matrices = self.uses(Op::MatrixConvert) && self.writer.has(Capability::Float16);
        let narrows = self.uses(Op::NarrowToF16) || narrows_matrices && offers.rounds_to_even16;
        let reads_f16 = self.writer.has(Capability::Float16) || self.uses(Op::Glsl(Glsl::UnpackHalf2x16));
        // A width that is tied to f16 takes its mode, even in a kernel that has no such type.
        let is_tied = narrows && offers.ties_rounding;
        self.declare_specials(32, offers.preserves_specials32);
        self.declare_mode(ExecutionMode::RoundingModeRTE, 32, offers.rounds_to_even32 || is_tied);
        if has_f64 {
            self.declare_specials(64, offers.preserves_specials64);
        }
        self.declare_mode(ExecutionMode::RoundingModeRTE, 64, has_f64 && offers.rounds_to_even64 || is_tied);
        if narrows {
            self.declare_specials(16, true);
        }
        self.declare_mode(ExecutionMode::RoundingModeRTE, 16, narrows);
        let preserves = offers.preserves_subnormals16 && reads_f16;
        self.declare_mode(ExecutionMode::DenormPreserve, 16, preserves);
        self.declare_mode(ExecutionMode::DenormPreserve, 64, preserves && offers.ties_subnormals);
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

    fn declare_specials(&mut self, bits: u32, preserves_specials: bool) {
        let writer = &mut self.writer;
        if self.target.capabilities.float_controls2 {
            // Unlike `SignedZeroInfNanPreserve`, this also binds `Fma` and the rest of GLSL.std.450.
            let liberties = match preserves_specials {
                true => FPFastMathMode::NONE,
                false => FPFastMathMode::NOT_NAN | FPFastMathMode::NOT_INF | FPFastMathMode::NSZ,
            };
            writer.require(Capability::FloatControls2);
            writer.extension("SPV_KHR_float_controls2");
            let float = match bits {
                16 => writer.f16(),
                32 => writer.value_type(Type::F32, 1),
                _ => writer.value_type(Type::F64, 1),
            };
            let operands = [float, writer.u32(liberties.bits())];
            writer.execution_mode_of_ids(ExecutionMode::FPFastMathDefault, &operands);
        } else if preserves_specials {
            writer.require(Capability::SignedZeroInfNanPreserve);
            writer.execution_mode(ExecutionMode::SignedZeroInfNanPreserve, &[bits]);
        }
    }

    /// `RoundingModeRTE` or `DenormPreserve`, each of which has a capability of its name.
    fn declare_mode(&mut self, mode: ExecutionMode, bits: u32, is_wanted: bool) {
        if is_wanted {
            let rounds = mode == ExecutionMode::RoundingModeRTE;
            self.writer.require(if rounds {
                Capability::RoundingModeRTE
            } else {
                Capability::DenormPreserve
            });
            self.writer.execution_mode(mode, &[bits]);
        }
    }

    fn uses(&self, op: Op) -> bool {
        self.code.iter().any(|(id, node)| node.op == op && self.liveness.is_live(id))
    }
}
