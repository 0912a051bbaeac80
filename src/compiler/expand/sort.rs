//! A sort is a series of merges that double the length of the sorted runs.

use std::sync::Arc;

use super::Rules;
use crate::error::Result;
use crate::ir::{Element, Graph, Op, Tensor, types_of};
use crate::target::Family;

impl<'b> Rules<'b> {
    pub fn sort(
        &self,
        inputs: &[Tensor<'b>],
        length: usize,
        comparator: &Arc<Graph>,
    ) -> Result<Vec<Tensor<'b>>> {
        let mut runs = inputs.to_vec();
        // Each tile size is a kernel to compile, and a longer tile spreads its search over more elements.
        let longest = match self.target.family {
            _ if inputs[0].count() <= 4096 => 2,
            Family::Gpu => 8,
            Family::Cpu => 32,
        };
        for width in (0..length.next_power_of_two().ilog2()).map(|pass| 1usize << pass) {
            let tile = [longest, 8, 2].into_iter().find(|&tile| tile <= longest.min(2 * width)).unwrap_or(2);
            let types = types_of(&runs);
            // Read from memory, the width lets the passes share their kernel.
            runs.push(self.builder.scalar(Element::U32, width as f64).keep()?);
            runs = self.builder.node(
                Op::Merge { length, tile, comparator: comparator.clone() },
                &runs,
                types,
            )?;
        }
        Ok(runs)
    }
}
