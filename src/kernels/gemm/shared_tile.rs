//! The GPUs' tile: a workgroup passes panels of both operands through shared memory.
//!
//! In a tile of 64x64x8 with 4x4 a thread, 256 threads load two panels of 64x8, and then each does 8 times
//! 16 multiplications. The next panels are loaded while these are multiplied, and are written to the other
//! half of shared memory, so a step needs one barrier.

use std::fmt::{self, Display, Formatter};

use super::{LEFT, Product, RIGHT, current};
use crate::index::Index;
use crate::kernels::emitter::Emitter;
use crate::spirv::{self, Scalar};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    /// Rows and columns of the workgroup's tile.
    pub lines: [usize; 2],
    pub depth: usize,
    /// The quads of rows and the quads of columns that each thread keeps.
    pub quads: [usize; 2],
    /// How many depths are written out in the innermost loop.
    pub unroll: usize,
}

impl Display for Tile {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let ([rows, columns], [down, across]) = (self.lines, self.quads.map(|quads| 4 * quads));
        write!(f, "{rows}x{columns}x{}, {down}x{across}x{} a thread", self.depth, self.unroll)
    }
}

pub(super) fn emit(product: &Product<'_, '_, '_>, tile: Tile, epilogue_quads: usize) {
    let emitter = product.emitter;
    let shared = SharedQuads::new(product, tile.shared_quads());
    emitter.workgroups(product.shape.tile_count(tile.lines), |workgroup| {
        let origin @ [batch, row, column] = product.tile_origin(workgroup, tile.lines);
        let thread = emitter.index(emitter.code.local_index(), tile.threads());
        let totals = tile.multiply(product, shared, origin, thread);
        product.store_tile(batch, &totals, epilogue_quads, |line, quad| {
            [row + tile.own_line(thread, LEFT, line), column + tile.own_line(thread, RIGHT, quad * 4)]
        });
    });
}

impl Tile {
    pub fn threads(self) -> usize {
        self.threads_along(LEFT) * self.threads_along(RIGHT)
    }

    pub fn shared_quads(self) -> usize {
        2 * self.depth * self.pitch()
    }

    pub fn threads_along(self, side: usize) -> usize {
        self.lines[side] / (4 * self.quads[side])
    }

    /// Which row or column of the tile is the thread's `number`th. Neighbours have neighbouring quads.
    pub fn own_line<'t>(self, thread: Index<'t>, side: usize, number: Index<'t>) -> Index<'t> {
        let ((down, across), (quad, place)) = (thread.divide(self.threads_along(RIGHT)), number.divide(4));
        ([down, across][side] + quad * self.threads_along(side)) * 4 + place
    }

    /// The thread's totals, by row, of the tile at this batch, row and column. It ends with a barrier.
    pub(in crate::kernels) fn multiply<'t, 'c>(
        self,
        product: &Product<'_, 't, 'c>,
        shared: SharedQuads<'_, 't, 'c>,
        [batch, row, column]: [Index<'t>; 3],
        thread: Index<'t>,
    ) -> Vec<Vec<Scalar<'c>>> {
        // With integer dot products, each of the tile's depths is a word of four.
        let (emitter, in_words) = (product.emitter, product.has_dot_products());
        let step_depth = self.depth * if in_words { 4 } else { 1 };
        let load_quad = if in_words { Product::load_quad_of_words } else { Product::load_quad };
        let accumulate = if in_words { Product::accumulate_words } else { Product::accumulate };
        let panel = |side: usize| [self.lines[side], self.depth];
        let own_quads = |side: usize| {
            let quads = self.lines[side] * self.depth / 4;
            (0..quads.div_ceil(self.threads()))
                .map(move |turn| (thread + turn * self.threads()).confine(quads))
        };
        // Shared memory is [half, depth, both sides' lines].
        let place = |half: Index<'t>, side: usize, line: Index<'t>, depth: Index<'t>| {
            (half * self.depth + depth) * (4 * self.pitch()) + line + side * self.lines[LEFT]
        };
        let fetch = |step: Index<'t>| {
            [(LEFT, row), (RIGHT, column)].map(|(side, line)| {
                let load =
                    |(quad, _)| load_quad(product, side, batch, [line, step * self.depth], panel(side), quad);
                own_quads(side).map(load).collect::<Vec<_>>()
            })
        };
        let publish = |fetched: [Vec<[Scalar<'c>; 4]>; 2], half: Index<'t>| {
            for (side, fetched) in fetched.into_iter().enumerate() {
                let stride = if product.layout(side).along_depth { 4 * self.pitch() } else { 1 };
                for ((quad, exists), scalars) in own_quads(side).zip(fetched) {
                    let [line, depth] = product.quad_origin(side, panel(side), quad);
                    emitter.when(emitter.all_hold(exists), || {
                        shared.store(
                            place(half, side, line, depth),
                            stride,
                            scalars.map(|it| product.widen(it)),
                        )
                    });
                }
            }
            emitter.code.barrier();
        };

        let totals = product.accumulators(4 * self.quads[LEFT], 4 * self.quads[RIGHT]);
        let add = |half: Index<'t>, depth: Index<'t>| {
            let [lefts, rights] = [LEFT, RIGHT].map(|side| {
                let line = |quad: usize| self.own_line(thread, side, emitter.indices.constant(4 * quad));
                let load = |quad: usize| shared.load(place(half, side, line(quad), depth));
                (0..self.quads[side]).flat_map(load).collect::<Vec<_>>()
            });
            totals.iter().zip(lefts).for_each(|(totals, left)| accumulate(product, totals, left, &rights));
        };
        publish(fetch(product.step_after(None, step_depth)), emitter.indices.constant(0));
        product.for_each_step(step_depth, |step| {
            // The last step fetches panels that nobody reads, which is cheaper than asking.
            let fetched = fetch(product.step_after(Some(step), step_depth));
            let half =
                if step.varies() { emitter.index(emitter.number(step) & 1, 2) } else { step.divide(2).1 };
            emitter.repeat_unrolled(self.depth, self.unroll, |depth| add(half, depth));
            publish(fetched, half.scaled(-1) + 1);
        });
        totals.iter().map(|totals| current(totals)).collect()
    }

    /// The quads at one depth, and one more, so that a store along the depth spreads over the banks.
    fn pitch(self) -> usize {
        (self.lines[LEFT] + self.lines[RIGHT]) / 4 + 1
    }
}

/// Shared memory that is read four neighbours at a time.
#[derive(Clone, Copy)]
pub(in crate::kernels) struct SharedQuads<'e, 't, 'c> {
    emitter: &'e Emitter<'t, 'c>,
    quads: spirv::SharedQuads<'c>,
}

impl<'e, 't, 'c> SharedQuads<'e, 't, 'c> {
    pub fn new(product: &Product<'e, 't, 'c>, quads: usize) -> Self {
        let emitter = product.emitter;
        Self { emitter, quads: emitter.code.shared_quads(product.element, quads as u32) }
    }

    /// From a multiple of four.
    pub fn load(self, first: Index<'t>) -> [Scalar<'c>; 4] {
        self.quads.load(self.emitter.number(first.divide(4).0))
    }

    pub fn store(self, first: Index<'t>, stride: usize, scalars: [Scalar<'c>; 4]) {
        for (number, scalar) in scalars.into_iter().enumerate() {
            let (quad, place) = (first + number * stride).divide(4);
            self.quads.store(self.emitter.number(quad), self.emitter.number(place), scalar);
        }
    }
}
