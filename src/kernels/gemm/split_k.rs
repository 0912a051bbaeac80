//! The last kernel of a split product: it adds the parts' totals, and applies the epilogue.
//!
//! `[64, 8192] x [8192, 64]` is one tile, which would leave a GPU idle. In 32 parts it is 32 workgroups,
//! which store `[32, 64, 64]` totals for this kernel. The order of the sum is fixed.

use super::{Arrangement, Product, current};
use crate::index::Index;
use crate::ir::{Binary, Graph, MatmulShape, TensorType};
use crate::kernels::Scratch;
use crate::kernels::emitter::Emitter;
use crate::spirv::{self, Scalar};

/// The parts whose loads are in flight together.
pub const PARTS_AT_ONCE: usize = 8;

pub fn parts_type(graph: &Graph, arrangement: Arrangement) -> TensorType {
    let MatmulShape { batch, rows, columns, .. } = arrangement.split.of(arrangement.product.shape(graph));
    TensorType::new(graph.ty(arrangement.product.node.result(0)).element, &[batch, rows, columns])
}

/// The neighbouring columns that a thread takes.
pub fn vector(shape: MatmulShape) -> usize {
    if shape.columns.is_multiple_of(4) { 4 } else { 1 }
}

pub(in crate::kernels) fn sum_parts(emitter: &Emitter<'_, '_>, arrangement: Arrangement) {
    let product = Product::new(emitter, arrangement);
    combine_parts(&product, |parts| {
        let totals = product.accumulators(1, vector(product.shape)).concat();
        parts.for_each(|row, exists| {
            for (total, part) in totals.iter().zip(parts.totals(row)) {
                total.set(Scalar::select(exists, total.get().binary(Binary::Add, part), total.get()));
            }
        });
        current(&totals)
    });
}

/// Gives each thread a few columns of a row, and stores what `combine` makes of their parts.
pub(in crate::kernels) fn combine_parts<'t, 'c>(
    product: &Product<'_, 't, 'c>,
    combine: impl FnOnce(&Parts<'_, 't, 'c>) -> Vec<Scalar<'c>>,
) {
    let whole = product.unsplit();
    let (MatmulShape { batch, rows, columns, .. }, vector) = (whole.shape, vector(whole.shape));
    product.emitter.threads(batch * rows * columns / vector, |thread| {
        let (rest, column) = (thread * vector).divide(columns);
        let (batch, row) = rest.divide(rows);
        whole.store(batch, row, column, &combine(&Parts { product, batch, row, column }));
    });
}

/// The parts of one thread's totals.
pub(in crate::kernels) struct Parts<'p, 't, 'c> {
    product: &'p Product<'p, 't, 'c>,
    pub batch: Index<'t>,
    pub row: Index<'t>,
    pub column: Index<'t>,
}

impl<'t, 'c> Parts<'_, 't, 'c> {
    /// Visits each part's row of the scratch, with whether there is such a part.
    pub fn for_each(&self, visit: impl Fn(Index<'t>, spirv::Value<'c>)) {
        let (emitter, parts) = (self.product.emitter, self.product.arrangement.split.parts);
        let turns = parts.div_ceil(PARTS_AT_ONCE);
        let each = parts.div_ceil(turns);
        emitter.repeat(turns, |turn| {
            for (part, exists) in (0..each).map(|number| (turn * each + number).confine(parts)) {
                visit(
                    (self.batch * parts + part) * self.product.shape.rows + self.row,
                    emitter.all_hold(exists),
                );
            }
        });
    }

    pub fn totals(&self, row: Index<'t>) -> Vec<Scalar<'c>> {
        let (emitter, shape) = (self.product.emitter, self.product.shape);
        let load = |place| {
            emitter.load_from(emitter.scratch(Scratch::Parts), row * shape.columns + self.column + place)
        };
        (0..vector(shape)).map(load).collect()
    }
}
