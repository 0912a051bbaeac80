//! Long reductions and scans are cut into pieces, so that the whole device works on them.
//!
//! A sum of `[1048576]` may become a sum over the rows of `[256, 4096]`, and a sum of those 256.

use std::sync::Arc;

use super::Expander;
use crate::compiler::parts::cut_into_parts;
use crate::error::Result;
use crate::ir::{Element, Graph, Op, Tensor, TensorType, element_count, map_all, types_of};
use crate::target::Family;

const LONGEST_ROW: usize = 1 << 16;
const LONGEST_SCAN: usize = 2048;

impl<'b> Expander<'b, '_> {
    pub fn reduce(
        &self,
        operands: &[Tensor<'b>],
        columns: usize,
        combiner: &Arc<Graph>,
        dims: &[usize],
    ) -> Result<Vec<Tensor<'b>>> {
        let (inputs, identities) = operands.split_at(operands.len() / 2);
        let (rows, team) = (element_count(dims), if self.target.family == Family::Gpu { 32 } else { 8 });
        let costs = &self.target.costs;
        // Not where one compute unit would be done before another dispatch could start.
        let to_fill = if rows * columns > costs.words_worth_a_dispatch() / costs.compute_units as usize {
            (costs.threads_to_fill() / (rows * team)).min(columns / 1024)
        } else {
            1
        };
        let parts = to_fill.max(columns.div_ceil(LONGEST_ROW));
        if parts < 2 || (parts < 4 && columns <= LONGEST_ROW && rows > 1) {
            let types = inputs.iter().map(|input| TensorType::new(input.element(), dims)).collect();
            return self.builder.node(Op::Reduce { columns, combiner: combiner.clone() }, operands, types);
        }
        let (parts, piece) = cut_into_parts(columns, parts.max(columns.div_ceil(LONGEST_ROW / 4)), 4);
        let padded = inputs.iter().zip(identities).map(|(input, &identity)| {
            input.reshape(&[rows, columns])?.pad_axis(identity, 1, 0, (parts * piece - columns) as i64)
        });
        let padded = padded.collect::<Result<Vec<_>>>()?;
        let partial = self.reduce(&[&padded, identities].concat(), piece, combiner, &[rows, parts])?;
        self.reduce(&[&partial, identities].concat(), parts, combiner, dims)
    }

    /// Scans each piece, scans the pieces' totals, and combines each piece with the total before it.
    pub fn scan(
        &self,
        inputs: &[Tensor<'b>],
        length: usize,
        inner: usize,
        combiner: &Arc<Graph>,
    ) -> Result<Vec<Tensor<'b>>> {
        let (builder, lines) = (self.builder, inputs[0].count() / length);
        let piece = if self.target.family == Family::Gpu { 32 } else { 256 };
        if length <= 4 * piece || (length <= LONGEST_SCAN && lines >= self.target.costs.threads_to_fill()) {
            return builder.node(
                Op::Scan { length, inner, combiner: combiner.clone() },
                inputs,
                types_of(inputs),
            );
        }
        let (outer, (parts, piece)) = (lines / inner, cut_into_parts(length, length.div_ceil(piece), 4));
        let dims = [outer, parts, piece, inner];
        let pieces = map_all(inputs, |input| {
            let (zero, missing) = (builder.scalar(input.element(), 0.0), (parts * piece - length) as i64);
            input.reshape(&[outer, length, inner])?.pad_axis(zero, 1, 0, missing)?.reshape(&dims)
        })?;
        let within = self.scan(&pieces, piece, inner, combiner)?;
        let totals =
            self.scan(&map_all(&within, |prefixes| prefixes.take(2, piece - 1))?, parts, inner, combiner)?;
        let before = map_all(&totals, |totals| {
            totals.pad_axis(builder.scalar(totals.element(), 0.0), 1, 1, -1)?.broadcast(&dims, &[0, 1, 3])
        })?;
        let is_first = builder.iota(Element::I32, &dims, 1)?.equal(0.0);
        let combined = builder.map_graph(combiner, &[&before[..], &within].concat())?;
        let whole = combined.into_iter().zip(within).map(|(combined, alone)| {
            is_first
                .select(alone, combined)
                .reshape(&[outer, parts * piece, inner])?
                .slice_axis(1, 0..length)?
                .reshape(&inputs[0].dims())
        });
        whole.collect()
    }
}
