//! Matrix products, and so convolutions, whose left operand is a view of windows.
//!
//! The schedules share their loads, which take any layout, and their stores, which apply the epilogue.
//! Rows and columns past an edge load some other element and are not stored; depth past the end is zero.

pub mod attention;
mod cooperative;
mod direct;
mod padding;
mod shared_tile;
mod subgroup_tile;

pub use attention::suits_attention;

use super::access::{Entry, access, stored_entries};
use super::emitter::Emitter;
use super::index::{Index, Within};
use crate::ir::{Binary, Element, Graph, MatmulShape, NodeId, Op, ScalarOp, Value};
use crate::spirv::{Scalar, Variable};
use crate::target::{Family, Target};

/// Whether each operand element is used often enough for threads to share tiles of them.
pub fn is_tiled(shape: MatmulShape) -> bool {
    let MatmulShape { batch, rows, columns, depth } = shape;
    rows > 8 && columns > 8 && (batch * rows * columns).saturating_mul(depth) >= 1 << 18
}

/// How many kernels tuning can choose from for a tiled product.
pub fn variant_count(target: &Target) -> usize {
    if target.family == Family::Gpu { shared_tile::TILES.len() } else { subgroup_tile::TILES.len() }
}

pub fn emit(emitter: &Emitter<'_, '_>, node: NodeId) {
    let mut product = Product::new(emitter, Oriented { node, transposed: false });
    // A GPU's neighbouring threads should store neighbours. A CPU driver stores each lane by itself anyway.
    if emitter.target.family == Family::Gpu && product.is_stored_by_columns() {
        product = Product::new(emitter, Oriented { node, transposed: true });
    }
    match (emitter.target.family, emitter.target.capabilities.subgroup_size()) {
        _ if emitter.shader.is_resident() || !is_tiled(product.shape) => direct::emit(&product),
        (Family::Gpu, _) => match cooperative::choose(&product) {
            Some(schedule) => cooperative::emit(&product, schedule),
            None => shared_tile::emit(&product),
        },
        // The tile is shaped for lavapipe's texel loads. SwiftShader takes gigabytes to compile it.
        (Family::Cpu, Some(lanes)) if emitter.target.capabilities.max_texels > 0 => {
            subgroup_tile::emit(&product, lanes as usize)
        }
        (Family::Cpu, _) => direct::emit(&product),
    }
}

/// A matrix product, or its transpose, in which the operands swap sides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Oriented {
    pub node: NodeId,
    pub transposed: bool,
}

impl Oriented {
    pub fn shape(self, graph: &Graph) -> MatmulShape {
        let Op::Matmul(shape) = graph.node(self.node).op else { unreachable!("{self:?} is not a product") };
        if self.transposed {
            MatmulShape { rows: shape.columns, columns: shape.rows, ..shape }
        } else {
            shape
        }
    }
}

const LEFT: usize = 0;
const RIGHT: usize = 1;

#[derive(Clone, Copy)]
pub struct Product<'e, 't, 'c> {
    emitter: &'e Emitter<'t, 'c>,
    shape: MatmulShape,
    transposed: bool,
    operands: [Value; 2],
    result: Value,
    element: Element,
    /// For each operand, whether its memory runs along the depth rather than along its other axis.
    along_depth: [bool; 2],
    /// For each operand, whether four neighbours in that direction are one load.
    aligned: [bool; 2],
}

impl<'e, 't, 'c> Product<'e, 't, 'c> {
    fn new(emitter: &'e Emitter<'t, 'c>, oriented: Oriented) -> Self {
        let (node, Oriented { transposed, .. }) = (emitter.graph.node(oriented.node), oriented);
        let shape = oriented.shape(emitter.graph);
        let operands = [LEFT, RIGHT].map(|side| node.operands[side ^ usize::from(transposed)]);
        let costs = [(LEFT, shape.rows), (RIGHT, shape.columns)].map(|(side, lines)| {
            let is_first = (side == LEFT) != transposed;
            let dims = if is_first { [lines, shape.depth] } else { [shape.depth, lines] };
            let [down, along] = emitter.load_costs(operands[side], dims);
            ((along <= down) == is_first, down.min(along))
        });
        Self {
            emitter,
            shape,
            transposed,
            operands,
            result: oriented.node.result(0),
            element: node.types[0].element,
            along_depth: costs.map(|(along_depth, _)| along_depth),
            aligned: costs.map(|(_, cost)| cost == 1),
        }
    }

    /// An element of one side; `line` is the left operand's row or the right one's column.
    fn load(&self, side: usize, batch: Index<'t>, line: Index<'t>, depth: Index<'t>) -> Scalar<'c> {
        let (Entry { value, at }, exists) = self.entry(side, batch, line, depth);
        Scalar::select(self.emitter.all_hold(exists), self.emitter.element(value, at), self.zero())
    }

    /// The elements of one side at these lines and depths, of which neighbours may share their loads.
    fn load_all(&self, side: usize, batch: Index<'t>, places: &[[Index<'t>; 2]]) -> Vec<Scalar<'c>> {
        if !self.aligned[side] {
            self.emitter
                .load_runs(places.iter().map(|&[line, depth]| self.entry(side, batch, line, depth).0));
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

    /// How many neighbours fill a 16-byte load of the largest tensor that one side is computed from.
    fn widest_run(&self, side: usize) -> usize {
        let (graph, inputs) = (self.emitter.graph, &self.emitter.task.inputs);
        let first = Entry { value: self.operands[side], at: self.emitter.indices.constant(0) };
        let sources = stored_entries(graph, [first], &|value| inputs.contains_key(&value));
        let largest = sources.iter().map(|source| graph.ty(source.value)).max_by_key(|ty| ty.bytes());
        largest.map_or(4, |ty| (16 / ty.element.bytes()).max(4))
    }

    /// The type that this kernel converts both operands from, if there is one.
    fn narrow_element(&self) -> Option<Element> {
        let [left, right] = self.operands.map(|mut value| {
            while !self.emitter.task.inputs.contains_key(&value) {
                let node = self.emitter.graph.node(value.node);
                match node.op {
                    Op::View(_) => value = node.operands[0],
                    Op::Map(ScalarOp::Convert(_)) => {
                        return Some(self.emitter.graph.ty(node.operands[0]).element);
                    }
                    _ => break,
                }
            }
            None
        });
        left.filter(|_| left == right)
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

    /// Where the outputs have this element, and the tests that they have it.
    fn position(&self, batch: Index<'t>, row: Index<'t>, column: Index<'t>) -> (Index<'t>, Vec<Within<'t>>) {
        let MatmulShape { rows, columns, .. } = self.shape;
        self.emitter.task.placement.of(match self.transposed {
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

    /// The kernel that tuning chose for this product, whichever way round it is computed.
    fn tuned_variant(&self) -> Option<usize> {
        let shape = Oriented { node: self.result.node, transposed: false }.shape(self.emitter.graph);
        self.emitter.target.tuned_variant(shape)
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
    fn store_block(&self, batch: Index<'t>, row: Index<'t>, column: Index<'t>, block: &[&[Scalar<'c>]]) {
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
    fn tile_origin(&self, tile: Index<'t>, [rows, columns]: [usize; 2]) -> [Index<'t>; 3] {
        let (rest, row) = tile.divide(self.shape.rows.div_ceil(rows));
        let (batch, column) = rest.divide(self.shape.columns.div_ceil(columns));
        [batch, row * rows, column * columns]
    }

    fn tile_count(&self, [rows, columns]: [usize; 2]) -> usize {
        self.shape.batch * self.shape.rows.div_ceil(rows) * self.shape.columns.div_ceil(columns)
    }
}

/// Each of `count` lines from `line` at each of `run` depths from `depth`, with the depth changing slowest.
fn block<'t>(line: Index<'t>, count: usize, depth: Index<'t>, run: usize) -> Vec<[Index<'t>; 2]> {
    (0..run).flat_map(|step| (0..count).map(move |place| [line + place, depth + step])).collect()
}

fn current<'c>(totals: &[Variable<'c>]) -> Vec<Scalar<'c>> {
    totals.iter().map(|total| total.get()).collect()
}
