//! Matrix products, and so convolutions, whose left operand is a view of windows.
//!
//! The schedules share their loads, which take any layout, and their stores, which apply the epilogue.
//! Rows and columns past an edge load some other element and are not stored; depth past the end is zero.

pub mod cooperative;
pub mod gemv;
mod padding;
pub mod shared_tile;
pub mod subgroup_tile;

use std::fmt::{self, Display, Formatter};

use super::Anchor;
use super::emitter::Emitter;
use crate::index::access::{Entry, access};
use crate::index::{Index, Within};
use crate::ir::{Binary, Element, Graph, MatmulShape, NodeId, Op, ScalarOp, Value};
use crate::spirv::{Scalar, Variable};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    pub arrangement: Arrangement,
    pub tiling: Tiling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrangement {
    pub transposed: bool,
    /// For each operand, whether its memory runs along the depth rather than along its other axis.
    pub along_depth: [bool; 2],
    /// For each operand, whether four neighbours in that direction are one load.
    pub aligned: [bool; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tiling {
    Gemv(gemv::Tile),
    Shared(shared_tile::Tile),
    Cooperative(cooperative::Tile),
    Subgroup(subgroup_tile::Tile),
}

impl Display for Config {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "gemm {:?}", self.tiling)
    }
}

pub(super) fn emit(emitter: &Emitter<'_, '_>, config: &Config) {
    let Anchor::Matmul(node) = emitter.group.anchor else { unreachable!("the group has no product") };
    let product = Product::new(emitter, node, config.arrangement);
    match config.tiling {
        Tiling::Gemv(tile) => gemv::emit(&product, tile),
        Tiling::Shared(tile) => shared_tile::emit(&product, tile),
        Tiling::Cooperative(tile) => cooperative::emit(&product, tile),
        Tiling::Subgroup(tile) => subgroup_tile::emit(&product, tile),
    }
}

/// A matrix product, or its transpose, in which the operands swap sides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Oriented {
    pub node: NodeId,
    pub transposed: bool,
}

impl Oriented {
    pub fn operands(self, graph: &Graph) -> [Value; 2] {
        [LEFT, RIGHT].map(|side| graph.node(self.node).operands[side ^ usize::from(self.transposed)])
    }

    pub fn shape(self, graph: &Graph) -> MatmulShape {
        let Op::Matmul(shape) = graph.node(self.node).op else { unreachable!("{self:?} is not a product") };
        if self.transposed {
            MatmulShape { rows: shape.columns, columns: shape.rows, ..shape }
        } else {
            shape
        }
    }
}

pub const LEFT: usize = 0;
pub const RIGHT: usize = 1;

#[derive(Clone, Copy)]
pub(super) struct Product<'e, 't, 'c> {
    emitter: &'e Emitter<'t, 'c>,
    pub shape: MatmulShape,
    transposed: bool,
    operands: [Value; 2],
    pub result: Value,
    element: Element,
    /// For each operand, whether its memory runs along the depth rather than along its other axis.
    along_depth: [bool; 2],
    /// For each operand, whether four neighbours in that direction are one load.
    aligned: [bool; 2],
}

impl<'e, 't, 'c> Product<'e, 't, 'c> {
    pub fn new(emitter: &'e Emitter<'t, 'c>, id: NodeId, arrangement: Arrangement) -> Self {
        let (node, Arrangement { transposed, along_depth, aligned }) = (emitter.graph.node(id), arrangement);
        Self {
            emitter,
            shape: Oriented { node: id, transposed }.shape(emitter.graph),
            transposed,
            operands: [LEFT, RIGHT].map(|side| node.operands[side ^ usize::from(transposed)]),
            result: id.result(0),
            element: node.types[0].element,
            along_depth,
            aligned,
        }
    }

    /// An element of one side; `line` is the left operand's row or the right one's column.
    pub fn load(&self, side: usize, batch: Index<'t>, line: Index<'t>, depth: Index<'t>) -> Scalar<'c> {
        let (Entry { value, at }, exists) = self.entry(side, batch, line, depth);
        Scalar::select(self.emitter.all_hold(exists), self.emitter.element(value, at), self.zero())
    }

    /// The elements of one side at these lines and depths, of which neighbours may share their loads.
    fn load_all(&self, side: usize, batch: Index<'t>, places: &[[Index<'t>; 2]]) -> Vec<Scalar<'c>> {
        if !self.aligned[side] {
            self.emitter.preload_unaligned(
                places.iter().map(|&[line, depth]| self.entry(side, batch, line, depth).0),
            );
        }
        places.iter().map(|&[line, depth]| self.load(side, batch, line, depth)).collect()
    }

    /// Where that element is, and the test that its depth exists.
    fn entry(
        &self,
        side: usize,
        batch: Index<'t>,
        line: Index<'t>,
        depth: Index<'t>,
    ) -> (Entry<'t>, Option<Within<'t>>) {
        let (graph, total) = (self.emitter.graph, self.shape.depth);
        let lines = [self.shape.rows, self.shape.columns][side];
        let ((line, _), (depth, exists)) = (line.confine(lines), depth.confine(total));
        let at = if (side == LEFT) != self.transposed {
            (batch * lines + line) * total + depth
        } else {
            (batch * total + depth) * lines + line
        };
        let mut entry = Entry { value: self.operands[side], at };
        while graph.ty(entry.value).element != self.element {
            entry = access(graph, graph.node(entry.value.node), entry.at).operands[0].0;
        }
        (entry, exists)
    }

    /// The same product, with loads that stop before that conversion.
    fn narrowed(&self, element: Element) -> Self {
        Self { element, ..*self }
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
        let step = |place| if self.along_depth[side] { [line, depth + place] } else { [line + place, depth] };
        let quad = self.load_all(side, batch, &[0, 1, 2, 3].map(step));
        [0, 1, 2, 3].map(|place| quad[place])
    }

    /// The line and depth within the tile at which that quad starts.
    fn quad_origin(&self, side: usize, [lines, depth]: [usize; 2], number: Index<'t>) -> [Index<'t>; 2] {
        let (slow, fast) = number.divide(if self.along_depth[side] { depth / 4 } else { lines / 4 });
        if self.along_depth[side] { [slow, fast * 4] } else { [fast * 4, slow] }
    }

    pub fn zero(&self) -> Scalar<'c> {
        self.emitter.code.constant(self.element, 0)
    }

    pub fn accumulators(&self, rows: usize, columns: usize) -> Vec<Vec<Variable<'c>>> {
        (0..rows).map(|_| (0..columns).map(|_| self.emitter.code.variable(self.zero())).collect()).collect()
    }

    /// Adds `left * right` to each total of a row.
    pub fn accumulate(&self, totals: &[Variable<'c>], left: Scalar<'c>, rights: &[Scalar<'c>]) {
        for (total, &right) in totals.iter().zip(rights) {
            total.set(match self.element.is_float() {
                true => Scalar::apply(ScalarOp::Fma, &[left, right, total.get()]),
                false => left.binary(Binary::Multiply, right).binary(Binary::Add, total.get()),
            });
        }
    }

    /// Where the outputs have this element, and the tests that they have it.
    fn position(&self, batch: Index<'t>, row: Index<'t>, column: Index<'t>) -> (Index<'t>, Vec<Within<'t>>) {
        let MatmulShape { rows, columns, .. } = self.shape;
        self.emitter.group.store_map.of(match self.transposed {
            false => (batch * rows + row) * columns + column,
            true => (batch * columns + column) * rows + row,
        })
    }

    /// Whether neighbours in a column lie nearer each other in the outputs than neighbours in a row.
    fn is_stored_by_columns(&self) -> bool {
        let zero = self.emitter.indices.constant(0);
        let distance = |row: usize, column: usize| self.position(zero, zero + row, zero + column).0.range().0;
        self.shape.rows > 1 && self.shape.columns > 1 && distance(1, 0) < distance(0, 1)
    }

    /// Finishes and stores neighbouring columns of a row. Four of them start at a multiple of four.
    fn store(&self, batch: Index<'t>, row: Index<'t>, column: Index<'t>, totals: &[Scalar<'c>]) {
        let (emitter, MatmulShape { rows, columns, .. }) = (self.emitter, self.shape);
        let run = if columns.is_multiple_of(4) && totals.len() == 4 { 4 } else { 1 };
        let (row, row_exists) = row.confine(rows);
        for (number, totals) in totals.chunks(run).enumerate() {
            let (column, exists) = (column + number * run).confine(columns);
            let (positions, tests): (Vec<_>, Vec<_>) =
                (0..run).map(|place| self.position(batch, row, column + place)).unzip();
            emitter.when(emitter.all_hold(row_exists.into_iter().chain(exists)), || {
                emitter
                    .store_existing(&positions, &tests, |place| emitter.provide(self.result, totals[place]));
            });
        }
    }

    /// Finishes and stores a block of four by four, whose corner's row and column are multiples of four.
    pub fn store_block(&self, batch: Index<'t>, row: Index<'t>, column: Index<'t>, block: &[&[Scalar<'c>]]) {
        for line in 0..4 {
            if self.is_stored_by_columns() {
                let shape = MatmulShape { rows: self.shape.columns, columns: self.shape.rows, ..self.shape };
                Self { shape, transposed: !self.transposed, ..*self }.store(
                    batch,
                    column + line,
                    row,
                    &block.iter().map(|totals| totals[line]).collect::<Vec<_>>(),
                );
            } else {
                self.store(batch, row + line, column, block[line]);
            }
        }
    }

    /// The batch, first row and first column of a tile. Tiles of one column come in a row, and share it.
    pub fn tile_origin(&self, tile: Index<'t>, [rows, columns]: [usize; 2]) -> [Index<'t>; 3] {
        let (rest, row) = tile.divide(self.shape.rows.div_ceil(rows));
        let (batch, column) = rest.divide(self.shape.columns.div_ceil(columns));
        [batch, row * rows, column * columns]
    }

    pub fn tile_count(&self, [rows, columns]: [usize; 2]) -> usize {
        self.shape.batch * self.shape.rows.div_ceil(rows) * self.shape.columns.div_ceil(columns)
    }
}

/// Each of `count` lines from `line` at each of `run` depths from `depth`, with the depth changing slowest.
fn block<'t>(line: Index<'t>, count: usize, depth: Index<'t>, run: usize) -> Vec<[Index<'t>; 2]> {
    (0..run).flat_map(|step| (0..count).map(move |place| [line + place, depth + step])).collect()
}

pub(super) fn current<'c>(totals: &[Variable<'c>]) -> Vec<Scalar<'c>> {
    totals.iter().map(|total| total.get()).collect()
}
