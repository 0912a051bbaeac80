//! Kernels whose elements do not depend on each other: maps, transposes and updates.
//!
//! For `exp(x) + y` with a vector of four, thread `t` loads quad `t` of `x` and of `y`, and stores quad `t`.

use super::emitter::Emitter;
use crate::index::access::through_view;
use crate::ir::Op;

/// The outputs as matrices of blocks of four by four, which load as quads one way and store the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocks {
    /// The rows and columns of one matrix.
    pub matrix: [usize; 2],
    /// The blocks down and across that neighbouring threads cover, so that both sides use whole cache lines.
    pub patch: [usize; 2],
}

impl Blocks {
    pub fn threads(&self, elements: usize) -> usize {
        let ([rows, columns], [down, across]) = (self.matrix, self.patch);
        elements / (rows * columns) * self.patches(0) * down * self.patches(1) * across
    }

    fn patches(&self, axis: usize) -> usize {
        self.matrix[axis].div_ceil(4 * self.patch[axis])
    }
}

pub(super) fn map(emitter: &Emitter<'_, '_>, vector: usize) {
    let count = emitter.group.output_count();
    emitter.vectors(count, vector, |positions| emitter.store_outputs(positions, |_| ()));
}

pub(super) fn transpose(emitter: &Emitter<'_, '_>, blocks: &Blocks) {
    let Blocks { matrix: [rows, columns], patch: [down, across] } = *blocks;
    emitter.threads(blocks.threads(emitter.group.output_count()), |thread| {
        let (rest, near_column) = thread.divide(across);
        let (rest, near_row) = rest.divide(down);
        let (rest, far_column) = rest.divide(blocks.patches(1));
        let (matrix, far_row) = rest.divide(blocks.patches(0));
        let corner = [(far_row * down + near_row) * 4, (far_column * across + near_column) * 4];
        let cell = |number: usize| {
            let (row, row_test) = (corner[0] + number / 4).confine(rows);
            let (column, column_test) = (corner[1] + number % 4).confine(columns);
            ((matrix * rows + row) * columns + column, row_test.into_iter().chain(column_test))
        };
        let (positions, tests): (Vec<_>, Vec<_>) = (0..16).map(cell).unzip();
        emitter.preload_unaligned_of(&emitter.group.outputs, &positions);
        for (positions, tests) in positions.chunks(4).zip(tests.chunks(4)) {
            emitter.store_existing(positions, tests, |_| ());
        }
    });
}

/// The output already holds the destination.
pub(super) fn update(emitter: &Emitter<'_, '_>, vector: usize) {
    let node = emitter.group.root_node();
    let Op::Update(view) = &node.op else { unreachable!("{node} is not an update") };
    let (update, indices) = (node.operands[1], &node.operands[2..]);
    let ty = emitter.graph.ty(update);
    emitter.vectors(ty.count(), vector, |positions| {
        let places: Vec<_> =
            positions.iter().map(|&at| through_view(emitter.graph, view, &ty.dims, indices, at).0).collect();
        let scalars: Vec<_> = positions.iter().map(|&at| emitter.element(update, at)).collect();
        emitter.store(0, &places, &scalars);
    });
}
