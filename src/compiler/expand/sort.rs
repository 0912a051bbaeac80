//! A sort is one kernel for blocks that fit in shared memory, and then merges that double their length.
//!
//! With blocks of 2,048, a row of 1,000 takes one kernel, and a row of 10,000 takes three merges more.

use std::sync::Arc;

use super::Expander;
use crate::compiler::select::longest_block;
use crate::error::Result;
use crate::ir::{Element, Graph, Op, Tensor, types_of};
use crate::kernels::sort::Record;
use crate::target::Family;

impl<'b> Expander<'b, '_> {
    pub fn sort(
        &self,
        inputs: &[Tensor<'b>],
        length: usize,
        comparator: &Arc<Graph>,
    ) -> Result<Vec<Tensor<'b>>> {
        let types = types_of(inputs);
        // One thread can always sort two in its registers.
        let block = longest_block(self.target, &Record::of(comparator, &types)).unwrap_or(2).min(length);
        let first = Op::SortBlocks { length, block, comparator: comparator.clone() };
        let mut sorted = self.builder.node(first, inputs, types.clone())?;
        // A longer tile spreads its search over more elements, and a shorter one keeps more threads busy.
        let tile = (2 * block).min(if self.target.family == Family::Gpu { 8 } else { 32 });
        for width in (0..length.div_ceil(block).next_power_of_two().ilog2()).map(|pass| block << pass) {
            // Read from memory, the width lets the passes share their kernel.
            sorted.push(self.builder.scalar(Element::U32, width as f64).keep()?);
            let merge = Op::Merge { length, tile, comparator: comparator.clone() };
            sorted = self.builder.node(merge, &sorted, types.clone())?;
        }
        Ok(sorted)
    }
}
