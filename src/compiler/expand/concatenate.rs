//! A fused concatenation loads from every part for each element, so long ones are taken apart.
//!
//! Twenty small parts are joined eight at a time, and then those three. Twenty large parts are twenty
//! updates of one buffer.

use super::Expander;
use crate::error::Result;
use crate::ir::{Element, Tensor};

const MOST_FUSED_PARTS: usize = 8;

impl<'b> Expander<'b, '_> {
    pub fn concatenate(&self, parts: &[Tensor<'b>], axis: usize) -> Result<Tensor<'b>> {
        let count: usize = parts.iter().map(|part| part.count()).sum();
        let small = self.target.costs.words_worth_a_dispatch();
        if parts.len() <= if count <= small { MOST_FUSED_PARTS } else { MOST_FUSED_PARTS / 2 } {
            return self.builder.concatenate(parts, axis);
        }
        if count / parts.len() <= small / MOST_FUSED_PARTS {
            let joined =
                parts.chunks(MOST_FUSED_PARTS).map(|parts| self.builder.concatenate(parts, axis)?.keep());
            return self.concatenate(&joined.collect::<Result<Vec<_>>>()?, axis);
        }
        let mut dims = parts[0].dims();
        dims[axis] = parts.iter().map(|part| part.dims()[axis]).sum();
        let (mut joined, mut start) = (self.builder.full(parts[0].element(), &dims, 0.0)?, 0);
        for &part in parts {
            let mut starts = vec![self.builder.scalar(Element::I32, 0.0); dims.len()];
            // Read from memory, the start does not make each part a kernel of its own.
            starts[axis] = self.builder.scalar(Element::I32, start as f64).keep()?;
            joined = joined.dynamic_update_slice(part, &starts)?;
            start += part.dims()[axis];
        }
        Ok(joined)
    }
}
