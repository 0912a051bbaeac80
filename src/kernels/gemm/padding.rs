//! Finds the depths at which both operands are padding, as a transposed convolution's shorter phases have.
//!
//! One side is not enough, for zero times infinity is not zero.
//!
//! Three taps in two phases are padded to four, so the odd phase skips half of its depth.

use super::{LEFT, Product, RIGHT};
use crate::index::Index;
use crate::index::access::zero_padding_tests;
use crate::spirv::Value;

impl<'t, 'c> Product<'_, 't, 'c> {
    /// False only if `count` depths from `first` add nothing to any total of this batch.
    pub(super) fn may_add(&self, batch: Index<'t>, first: Index<'t>, count: usize) -> Value<'c> {
        let emitter = self.emitter;
        // Fresh variables stand for any line and any of those depths, so a test without them covers all.
        let older = emitter.indices.variable_count();
        let any = |extent| emitter.index(emitter.code.u32(0), extent);
        let [left, right] = [(LEFT, self.shape.rows), (RIGHT, self.shape.columns)].map(|(side, lines)| {
            let (entry, _) = self.entry(side, batch, any(lines), first + any(count), false);
            let mut tests = zero_padding_tests(emitter.graph, entry);
            tests.retain(|test| test.index.newest_variable() < older);
            tests
        });
        match left.is_empty() || right.is_empty() {
            true => emitter.code.bool(true),
            false => emitter.all_hold(left) | emitter.all_hold(right),
        }
    }
}
