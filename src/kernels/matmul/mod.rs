//! Matrix products, and so convolutions, whose left operand is a view of windows.
//!
//! The schedules share their loads, which take any layout, and their stores, which apply the epilogue.
//! Rows and columns past an edge load some other element and are not stored; depth past the end is zero.

mod direct;
mod shared_tile;
mod subgroup_tile;

use super::emitter::Emitter;
use super::index::Index;
use crate::ir::{Binary, Element, MatmulShape, NodeId, Op, ScalarOp, Value};
use crate::spirv::{Scalar, Variable};
use crate::target::Family;

/// Whether each operand element is used often enough for threads to share tiles of them.
pub fn is_tiled(shape: MatmulShape) -> bool {
    shape.rows > 8
        && shape.columns > 8
        && shape.batch * shape.rows * shape.columns * shape.depth.min(1 << 20) >= 1 << 18
}

pub fn emit(emitter: &Emitter<'_, '_>, id: NodeId) {
    let node = emitter.graph.node(id);
    let Op::Matmul(shape) = node.op else { unreachable!("{node} is not a matrix product") };
    let (left, right) = (node.operands[0], node.operands[1]);
    let [along_rows, left_along_depth] = emitter.load_costs(left, [shape.rows, shape.depth]);
    let [right_along_depth, along_columns] = emitter.load_costs(right, [shape.depth, shape.columns]);
    let product = Product {
        emitter,
        shape,
        operands: [left, right],
        result: id.result(0),
        element: node.types[0].element,
        along_depth: [left_along_depth <= along_rows, right_along_depth < along_columns],
    };
    match (emitter.target.family, emitter.target.subgroup_size) {
        _ if emitter.shader.resident.is_some() || !is_tiled(shape) => direct::emit(&product),
        (Family::Gpu, _) => shared_tile::emit(&product),
        (Family::Cpu, Some(lanes)) => subgroup_tile::emit(&product, lanes as usize),
        (Family::Cpu, None) => direct::emit(&product),
    }
}

const LEFT: usize = 0;
const RIGHT: usize = 1;

struct Product<'e, 't, 'c> {
    emitter: &'e Emitter<'t, 'c>,
    shape: MatmulShape,
    operands: [Value; 2],
    result: Value,
    element: Element,
    /// For each operand, whether its memory runs along the depth rather than along its other axis.
    along_depth: [bool; 2],
}

impl<'t, 'c> Product<'_, 't, 'c> {
    /// An element of one side; `line` is the left operand's row or the right one's column.
    fn load(&self, side: usize, batch: Index<'t>, line: Index<'t>, depth: Index<'t>) -> Scalar<'c> {
        let MatmulShape { rows, columns, depth: total, .. } = self.shape;
        let (depth, exists) = depth.confine(total);
        let at = match side {
            LEFT => (batch * rows + line.confine(rows).0) * total + depth,
            _ => (batch * total + depth) * columns + line.confine(columns).0,
        };
        Scalar::select(
            self.emitter.all_hold(exists),
            self.emitter.element(self.operands[side], at),
            self.zero(),
        )
    }

    /// The `number`th four neighbours in memory of a tile of `[lines, depth]` whose corner is at `origin`.
    fn load_quad(
        &self,
        side: usize,
        batch: Index<'t>,
        origin: [Index<'t>; 2],
        tile: [usize; 2],
        number: Index<'t>,
    ) -> [Scalar<'c>; 4] {
        let [line, depth] = self.quad_origin(side, tile, number);
        let (line, depth) = (origin[0] + line, origin[1] + depth);
        [0, 1, 2, 3].map(|place| match self.along_depth[side] {
            true => self.load(side, batch, line, depth + place),
            false => self.load(side, batch, line + place, depth),
        })
    }

    /// The line and depth within the tile at which that quad starts.
    fn quad_origin(&self, side: usize, [lines, depth]: [usize; 2], number: Index<'t>) -> [Index<'t>; 2] {
        let (slow, fast) = number.divide(if self.along_depth[side] { depth / 4 } else { lines / 4 });
        if self.along_depth[side] { [slow, fast * 4] } else { [fast * 4, slow] }
    }

    fn zero(&self) -> Scalar<'c> {
        self.emitter.code.constant(self.element, 0)
    }

    fn accumulators(&self, rows: usize, columns: usize) -> Vec<Vec<Variable<'c>>> {
        (0..rows).map(|_| (0..columns).map(|_| self.emitter.code.variable(self.zero())).collect()).collect()
    }

    /// Adds `left * right` to each total of a row.
    fn accumulate(&self, totals: &[Variable<'c>], left: Scalar<'c>, rights: &[Scalar<'c>]) {
        for (total, &right) in totals.iter().zip(rights) {
            total.set(match self.element.is_float() {
                true => Scalar::apply(ScalarOp::Fma, &[left, right, total.get()]),
                false => left.binary(Binary::Multiply, right).binary(Binary::Add, total.get()),
            });
        }
    }

    /// Finishes and stores neighbouring columns of a row. Four of them start at a multiple of four.
    fn store(&self, batch: Index<'t>, row: Index<'t>, column: Index<'t>, totals: &[Scalar<'c>]) {
        let (emitter, MatmulShape { rows, columns, .. }) = (self.emitter, self.shape);
        let run = if columns.is_multiple_of(4) && totals.len() == 4 { 4 } else { 1 };
        let (row, row_exists) = row.confine(rows);
        for (number, totals) in totals.chunks(run).enumerate() {
            let (column, exists) = (column + number * run).confine(columns);
            let positions: Vec<_> =
                (0..run).map(|place| (batch * rows + row) * columns + column + place).collect();
            emitter.when(emitter.all_hold(row_exists.into_iter().chain(exists)), || {
                emitter.store_outputs(&positions, |place| emitter.provide(self.result, totals[place]));
            });
        }
    }

    /// The batch, first row and first column of a tile. Tiles of one column come in a row, and share it.
    fn tile_origin(&self, tile: Index<'t>, [rows, columns]: [usize; 2]) -> [Index<'t>; 3] {
        let (rest, row) = tile.divide(self.shape.rows.div_ceil(rows));
        let (batch, column) = rest.divide(self.shape.columns.div_ceil(columns));
        [batch, row * rows, column * columns]
    }

    fn tile_count(&self, [rows, columns]: [usize; 2]) -> usize {
        self.shape.batch * self.shape.rows.div_ceil(rows) * self.shape.columns.div_ceil(columns)
    }
}

fn current<'c>(totals: &[Variable<'c>]) -> Vec<Scalar<'c>> {
    totals.iter().map(|total| total.get()).collect()
}
