//! One product as a kernel sees it: its operands' elements, its totals and its tiles.
//!
//! A line is a row of the left operand or a column of the right one. Lines past an edge load some other
//! element and are not stored; depth past the end is zero.

use super::{Arrangement, DEPTH, LEFT, OperandLayout, RIGHT, Split, repack};
use crate::index::access::Entry;
use crate::index::{Index, Variation, Within};
use crate::ir::{Binary, Element, MatmulShape, ScalarOp, Value};
use crate::kernels::Scratch;
use crate::kernels::emitter::Emitter;
use crate::spirv::{Scalar, Variable};

#[derive(Clone, Copy)]
pub struct Product<'e, 't, 'c> {
    pub emitter: &'e Emitter<'t, 'c>,
    pub arrangement: Arrangement,
    /// With each part of a split as one more of the batch.
    pub shape: MatmulShape,
    pub result: Value,
    /// The type of the totals.
    pub element: Element,
    whole_depth: usize,
    operands: [Value; 2],
}

impl<'e, 't, 'c> Product<'e, 't, 'c> {
    pub fn new(emitter: &'e Emitter<'t, 'c>, arrangement: Arrangement) -> Self {
        let (graph, product) = (emitter.graph, arrangement.product);
        let (whole, result) = (product.shape(graph), product.node.result(0));
        Self {
            emitter,
            arrangement,
            shape: arrangement.split.of(whole),
            result,
            element: graph.ty(result).element,
            whole_depth: whole.depth,
            operands: product.operands(graph),
        }
    }

    pub fn unsplit(&self) -> Self {
        Self::new(self.emitter, Arrangement { split: Split::whole(self.whole_depth), ..self.arrangement })
    }

    pub fn layout(&self, side: usize) -> OperandLayout {
        self.arrangement.operands[side]
    }

    pub fn lines(&self, side: usize) -> usize {
        self.shape.lines()[side]
    }

    /// The batch entry that a part belongs to, and where this depth of the part is in the whole.
    pub fn in_whole(&self, batch: Index<'t>, depth: Index<'t>) -> [Index<'t>; 2] {
        let (batch, part) = batch.divide(self.arrangement.split.parts);
        let unit = if self.shape.depth.is_multiple_of(4) { 4 } else { 1 };
        match self.depth_varies() && self.arrangement.split.parts > 1 {
            true => [batch, part.times_varying(self.shape.depth / unit) * unit + depth],
            false => [batch, part * self.shape.depth + depth],
        }
    }

    pub fn depth_varies(&self) -> bool {
        self.emitter.sizes_vary() && self.arrangement.variations[DEPTH] != Variation::None
    }

    /// A loop over the depth of one part, so much at a time. `body` takes the number of the step.
    pub fn for_each_step(&self, step: usize, body: impl FnOnce(Index<'t>)) {
        self.emitter.repeat_over_tiles(
            self.shape.depth.div_ceil(step),
            self.arrangement.variations[DEPTH],
            body,
        );
    }

    /// For a loop that loads one step ahead: the step before the loop, or the one that follows `previous`.
    pub fn step_after(&self, previous: Option<Index<'t>>, step: usize) -> Index<'t> {
        let (emitter, steps) = (self.emitter, self.shape.depth.div_ceil(step));
        match (previous, self.depth_varies()) {
            (None, false) => emitter.indices.constant(0),
            (None, true) => {
                emitter.tile_index(emitter.code.u32(0), steps, self.arrangement.variations[DEPTH])
            }
            (Some(previous), false) => (previous + 1).confine(steps).0,
            (Some(previous), true) => previous + 1,
        }
    }

    /// An element of one side, in the operand's own type.
    pub fn load(&self, side: usize, batch: Index<'t>, line: Index<'t>, depth: Index<'t>) -> Scalar<'c> {
        let emitter = self.emitter;
        let (Entry { value, at }, exists) = self.entry(side, batch, line, depth, self.layout(side).packed);
        let scalar = match self.layout(side).packed {
            true => emitter.load_from(emitter.scratch(Scratch::Packed(side)), at),
            false => emitter.element(value, at),
        };
        Scalar::select(emitter.all_hold(exists), scalar, emitter.code.constant(scalar.element(), 0))
    }

    /// The elements of one side at these lines and depths, of which neighbours may share their loads.
    pub fn load_all(&self, side: usize, batch: Index<'t>, places: &[[Index<'t>; 2]]) -> Vec<Scalar<'c>> {
        if !self.layout(side).aligned {
            let entries = places.iter().map(|&[line, depth]| self.entry(side, batch, line, depth, false).0);
            self.emitter.preload_unaligned(entries);
        }
        places.iter().map(|&[line, depth]| self.load(side, batch, line, depth)).collect()
    }

    /// Where that element is in the operand or in its packed copy, and the tests that its depth exists.
    pub(super) fn entry(
        &self,
        side: usize,
        batch: Index<'t>,
        line: Index<'t>,
        depth: Index<'t>,
        packed: bool,
    ) -> (Entry<'t>, Vec<Within<'t>>) {
        let (lines, is_split) = (self.lines(side), self.arrangement.split.parts > 1);
        let (total, along_depth) = match packed {
            true => (repack::padded_depth(self.whole_depth), self.layout(side).along_depth),
            false => (self.whole_depth, self.arrangement.product.has_depth_last(side)),
        };
        let (depth, in_part) = if is_split { depth.confine(self.shape.depth) } else { (depth, None) };
        let [batch, depth] = self.in_whole(batch, depth);
        let ((line, _), (depth, exists)) = (line.confine(lines), depth.confine(total));
        let at = match along_depth {
            true => (batch * lines + line) * total + depth,
            false => (batch * total + depth) * lines + line,
        };
        (Entry { value: self.operands[side], at }, in_part.into_iter().chain(exists).collect())
    }

    /// The `number`th quad in memory of a panel of `[lines, depth]` whose corner is at `origin`.
    pub fn load_quad(
        &self,
        side: usize,
        batch: Index<'t>,
        origin: [Index<'t>; 2],
        panel: [usize; 2],
        number: Index<'t>,
    ) -> [Scalar<'c>; 4] {
        let [line, depth] = self.quad_origin(side, panel, number);
        let (line, depth, along_depth) = (origin[0] + line, origin[1] + depth, self.layout(side).along_depth);
        let step = |place| if along_depth { [line, depth + place] } else { [line + place, depth] };
        let quad = self.load_all(side, batch, &[0, 1, 2, 3].map(step));
        [0, 1, 2, 3].map(|place| quad[place])
    }

    /// The line and depth within the panel at which that quad starts.
    pub fn quad_origin(&self, side: usize, [lines, depth]: [usize; 2], number: Index<'t>) -> [Index<'t>; 2] {
        let along_depth = self.layout(side).along_depth;
        let (slow, fast) = number.divide(if along_depth { depth / 4 } else { lines / 4 });
        if along_depth { [slow, fast * 4] } else { [fast * 4, slow] }
    }

    /// An operand's element in the type of the totals.
    pub fn widen(&self, scalar: Scalar<'c>) -> Scalar<'c> {
        if scalar.element() == self.element { scalar } else { scalar.convert(self.element) }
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

    /// The batch, first row and first column of a tile. Tiles of one column come in a row, and share it.
    pub fn tile_origin(&self, tile: Index<'t>, lines: [usize; 2]) -> [Index<'t>; 3] {
        self.tile_origin_along(LEFT, tile, lines)
    }

    /// The same, where tiles that come in a row differ in their lines on this side.
    pub fn tile_origin_along(&self, side: usize, tile: Index<'t>, lines: [usize; 2]) -> [Index<'t>; 3] {
        let Arrangement { split: Split { parts, .. }, variations, .. } = self.arrangement;
        let axis = |side: usize| (self.lines(side).div_ceil(lines[side]), variations[side]);
        let axes = [axis(side), axis(1 - side), (parts, Variation::None)];
        let (tiles, batch) = self.emitter.tile_indices(tile, axes, self.shape.batch / parts);
        let [row, column] = [LEFT, RIGHT].map(|own| tiles[own ^ side] * lines[own]);
        [(batch * parts + tiles[2]).recombined(), row, column]
    }
}

pub fn current<'c>(totals: &[Variable<'c>]) -> Vec<Scalar<'c>> {
    totals.iter().map(|total| total.get()).collect()
}
