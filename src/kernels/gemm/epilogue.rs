//! What becomes of a product's totals: the operations fused after it, and the stores.
//!
//! Registers cannot be indexed, so a loop over a thread's totals takes the first few and moves the rest
//! forward. With 16 quads and room for 4, `tanh(x @ w)` has 16 copies of `tanh` in its code, and not 64.

use super::{Product, current};
use crate::index::Index;
use crate::ir::MatmulShape;
use crate::kernels::Scratch;
use crate::spirv::Scalar;

impl<'t, 'c> Product<'_, 't, 'c> {
    /// Stores a thread's rows of totals. `place` gives the row and column at which a quad of a row starts.
    pub fn store_tile(
        &self,
        batch: Index<'t>,
        totals: &[Vec<Scalar<'c>>],
        most_quads: usize,
        place: impl Fn(Index<'t>, Index<'t>) -> [Index<'t>; 2],
    ) {
        let (emitter, width) = (self.emitter, totals[0].len().min(4));
        let (across, count) = (totals[0].len() / width, totals.len() * totals[0].len() / width);
        let turns = count.div_ceil(most_quads);
        let each = count.div_ceil(turns);
        let waiting: Vec<_> = totals.iter().flatten().map(|&total| emitter.code.variable(total)).collect();
        emitter.repeat(turns, |turn| {
            let totals = current(&waiting);
            for (number, front) in totals.chunks(width).take(each).enumerate() {
                let (quad, exists) = (turn * each + number).confine(count);
                let (line, quad) = quad.divide(across);
                let [row, column] = place(line, quad);
                emitter.when(emitter.all_hold(exists), || self.store(batch, row, column, front));
            }
            waiting.iter().zip(&totals[width * each..]).for_each(|(total, &next)| total.set(next));
        });
    }

    /// Stores neighbouring columns of a row; four of them start at a multiple of four.
    /// The totals of a split go to its scratch as they are, and all others through the epilogue.
    pub fn store(&self, batch: Index<'t>, row: Index<'t>, column: Index<'t>, totals: &[Scalar<'c>]) {
        let (emitter, MatmulShape { rows, columns, .. }) = (self.emitter, self.shape);
        let vector = if columns.is_multiple_of(4) && totals.len() == 4 { 4 } else { 1 };
        let (row, row_exists) = row.confine(rows);
        for (number, totals) in totals.chunks(vector).enumerate() {
            let (column, exists) = (column + number * vector).confine(columns);
            let own_columns = (0..vector).map(|place| column + place);
            emitter.when(emitter.all_hold(row_exists.into_iter().chain(exists)), || {
                if self.arrangement.split.parts > 1 {
                    let positions: Vec<_> =
                        own_columns.map(|at| (batch * rows + row) * columns + at).collect();
                    return emitter.store_to(emitter.scratch(Scratch::Parts), &positions, totals);
                }
                let in_result = own_columns.map(|column| match self.arrangement.product.transposed {
                    false => (batch * rows + row) * columns + column,
                    true => (batch * columns + column) * rows + row,
                });
                let (positions, tests): (Vec<_>, Vec<_>) =
                    in_result.map(|at| emitter.group.store_map.of(at)).unzip();
                emitter
                    .store_existing(&positions, &tests, |place| emitter.provide(self.result, totals[place]));
            });
        }
    }
}
