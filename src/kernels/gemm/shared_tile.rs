//! The GPUs' tile: a workgroup passes slices of both operands through shared memory.
//!
//! Each thread keeps a block of totals in registers. The next slices are loaded while the current ones
//! are multiplied, and are written to the other half of shared memory, so a step needs one barrier.

use super::{LEFT, Product, RIGHT, current};
use crate::index::Index;
use crate::spirv::{Scalar, SharedQuads};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    /// Rows and columns of the workgroup's tile.
    pub lines: [usize; 2],
    pub depth: usize,
    /// The quads of rows and the quads of columns that each thread keeps.
    pub quads: [usize; 2],
}

pub(super) fn emit(product: &Product<'_, '_, '_>, tile: Tile) {
    let emitter = product.emitter;
    let shared = emitter.code.shared_quads(product.element, tile.shared_quads() as u32);
    emitter.workgroups(product.tile_count(tile.lines), |group| {
        let origin @ [batch, row, column] = product.tile_origin(group, tile.lines);
        let thread = emitter.index(emitter.code.local_index(), tile.threads());
        for (line, totals) in tile.multiply(product, shared, origin, thread).iter().enumerate() {
            for (quad, totals) in totals.chunks(4).enumerate() {
                let place = [tile.own_line(thread, LEFT, line), tile.own_line(thread, RIGHT, 4 * quad)];
                product.store(batch, row + place[0], column + place[1], totals);
            }
        }
    });
}

impl Tile {
    pub fn threads(self) -> usize {
        self.threads_along(LEFT) * self.threads_along(RIGHT)
    }

    pub fn shared_quads(self) -> usize {
        2 * self.depth * self.pitch()
    }

    /// Which row or column of the tile is the thread's `number`th. Neighbours have neighbouring quads.
    pub fn own_line(self, thread: Index<'_>, side: usize, number: usize) -> Index<'_> {
        let (down, across) = thread.divide(self.threads_along(RIGHT));
        ([down, across][side] + number / 4 * self.threads_along(side)) * 4 + number % 4
    }

    /// The thread's totals, by row, of the tile at this batch, row and column. It ends with a barrier.
    pub(in crate::kernels) fn multiply<'t, 'c>(
        self,
        product: &Product<'_, 't, 'c>,
        shared: SharedQuads<'c>,
        [batch, row, column]: [Index<'t>; 3],
        thread: Index<'t>,
    ) -> Vec<Vec<Scalar<'c>>> {
        let (emitter, steps) = (product.emitter, product.shape.depth.div_ceil(self.depth));
        let slice = |side: usize| [self.lines[side], self.depth];
        let own_quads = |side: usize| {
            let quads = self.lines[side] * self.depth / 4;
            (0..quads.div_ceil(self.threads()))
                .map(move |turn| (thread + turn * self.threads()).confine(quads))
        };
        // Shared memory is [half, depth, both sides' lines].
        let place = |half: Index<'t>, side: usize, line: Index<'t>, depth: Index<'t>| {
            let (quad, component) = (line + side * self.lines[LEFT]).divide(4);
            let quad = (half * self.depth + depth) * self.pitch() + quad;
            (emitter.number(quad), emitter.number(component))
        };
        let fetch = |step: Index<'t>| {
            [(LEFT, row), (RIGHT, column)].map(|(side, line)| {
                let load =
                    |(quad, _)| product.load_quad(side, batch, [line, step * self.depth], slice(side), quad);
                own_quads(side).map(load).collect::<Vec<_>>()
            })
        };
        let publish = |fetched: [Vec<[Scalar<'c>; 4]>; 2], half: Index<'t>| {
            for (side, fetched) in fetched.into_iter().enumerate() {
                for ((quad, exists), scalars) in own_quads(side).zip(fetched) {
                    let [line, depth] = product.quad_origin(side, slice(side), quad);
                    emitter.when(emitter.all_hold(exists), || match product.along_depth[side] {
                        false => shared.store4(place(half, side, line, depth).0, scalars),
                        true => (0..4).for_each(|step| {
                            let (quad, component) = place(half, side, line, depth + step);
                            shared.store(quad, component, scalars[step]);
                        }),
                    });
                }
            }
            emitter.code.barrier();
        };

        let totals = product.accumulators(4 * self.quads[LEFT], 4 * self.quads[RIGHT]);
        let zero = emitter.indices.constant(0);
        publish(fetch(zero), zero);
        emitter.repeat(steps, |step| {
            // The last step fetches a slice that nobody reads, which is cheaper than asking.
            let fetched = fetch((step + 1).confine(steps).0);
            let half = step.divide(2).1;
            for depth in 0..self.depth {
                let [lefts, rights] = [LEFT, RIGHT].map(|side| {
                    let load = |quad: usize| {
                        shared.load4(place(half, side, self.own_line(thread, side, 4 * quad), zero + depth).0)
                    };
                    (0..self.quads[side]).flat_map(load).collect::<Vec<_>>()
                });
                totals.iter().zip(lefts).for_each(|(totals, left)| product.accumulate(totals, left, &rights));
            }
            publish(fetched, half.scaled(-1) + 1);
        });
        totals.iter().map(|totals| current(totals)).collect()
    }

    /// The quads at one depth, and one more, so that a store along the depth spreads over the banks.
    fn pitch(self) -> usize {
        (self.lines[LEFT] + self.lines[RIGHT]) / 4 + 1
    }

    fn threads_along(self, side: usize) -> usize {
        self.lines[side] / (4 * self.quads[side])
    }
}
