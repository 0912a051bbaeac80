//! A sort is a series of merges that double the length of the sorted sequences.
//!
//! `3 1 4 2` becomes `1 3, 2 4` and then `1 2 3 4`: a row of 1,000 takes ten kernels.

use std::sync::Arc;

use super::Expander;
use crate::error::Result;
use crate::ir::{Element, Graph, Op, Tensor, types_of};
use crate::target::Family;

impl<'b> Expander<'b, '_> {
    pub fn sort(
        &self,
        inputs: &[Tensor<'b>],
        length: usize,
        comparator: &Arc<Graph>,
    ) -> Result<Vec<Tensor<'b>>> {
        let mut sorted = inputs.to_vec();
        // Each tile size is a kernel to compile, and a longer tile spreads its search over more elements.
        let longest = match self.target.family {
            _ if inputs[0].count() <= 4096 => 2,
            Family::Gpu => 8,
            Family::Cpu => 32,
        };
        for width in (0..length.next_power_of_two().ilog2()).map(|pass| 1usize << pass) {
            let tile = [longest, 8, 2].into_iter().find(|&tile| tile <= longest.min(2 * width)).unwrap_or(2);
            let types = types_of(&sorted);
            // Read from memory, the width lets the passes share their kernel.
            sorted.push(self.builder.scalar(Element::U32, width as f64).keep()?);
            sorted = self.builder.node(
                Op::Merge { length, tile, comparator: comparator.clone() },
                &sorted,
                types,
            )?;
        }
        Ok(sorted)
    }
}
