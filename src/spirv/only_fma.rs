//! Sums and products as multiply-adds, for a driver that mistranslates strict ones.
//!
//! SPIRV-Cross turns each sum or product that may not be fused into a call that Metal never optimises, and
//! its product loses -0: see `spvFMul` in its `spirv_msl.cpp`. Allowing fusion instead would break rounding
//! tricks and compensated sums. These forms round as the plain operations do, and leave nothing to fuse:
//!
//! ```text
//! a + b = fma(b, 1, a)      a - b = fma(b, -1, a)      a * b = fma(a, b, -0)
//! ```
//!
//! The constants are hidden, or the driver would simplify each back to the plain operation.

use rspirv::spirv::Op as Core;

use super::Value;
use super::code::Op;

/// The multiply-add that stands for an operation, if the target needs one.
pub fn rewrite<'b>(op: Op, a: Value<'b>, b: Value<'b>) -> Option<Value<'b>> {
    let folds = || a.constant_bits().is_some() && b.constant_bits().is_some();
    if !a.builder.target().quirks.mistranslates_no_contraction || folds() {
        return None;
    }
    match op {
        Op::Core(Core::FAdd) => Some(b.fma(a.like(1.0).hidden(), a)),
        Op::Core(Core::FSub) => Some(b.fma(a.like(-1.0).hidden(), a)),
        Op::Core(Core::FMul) => Some(a.fma(b, a.like(-0.0).hidden())),
        _ => None,
    }
}
