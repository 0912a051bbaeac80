//! The GPUs' tile: a workgroup passes slices of both operands through shared memory.
//!
//! Each thread keeps a block of totals in registers. The next slices are loaded while the current ones
//! are multiplied, and are written to the other half of shared memory, so a step needs one barrier.

use super::{LEFT, Product, RIGHT, current};
use crate::kernels::index::Index;
use crate::kernels::threads::widest_workgroup;
use crate::spirv::{Scalar, SharedQuads};

#[derive(Clone, Copy)]
struct Tile {
    /// Rows and columns of the workgroup's tile.
    lines: [usize; 2],
    depth: usize,
    /// Each thread keeps this many quads of rows, by as many quads of columns.
    quads: usize,
}

const TILES: [Tile; 5] = [
    Tile { lines: [128, 128], depth: 8, quads: 2 },
    Tile { lines: [128, 64], depth: 8, quads: 2 },
    Tile { lines: [64, 64], depth: 8, quads: 2 },
    Tile { lines: [64, 64], depth: 16, quads: 1 },
    Tile { lines: [32, 32], depth: 8, quads: 1 },
];

impl Tile {
    fn threads_along(self, side: usize) -> usize {
        self.lines[side] / (4 * self.quads)
    }

    fn threads(self) -> usize {
        self.threads_along(LEFT) * self.threads_along(RIGHT)
    }

    /// Quads from one depth to the next in shared memory; the spare one spreads stores over the banks.
    fn pitch(self, side: usize) -> usize {
        self.lines[side] / 4 + 1
    }
}

pub fn emit<'t, 'c>(product: &Product<'_, 't, 'c>) {
    let (emitter, tile) = (product.emitter, choose(product));
    let (threads, steps) = (tile.threads(), product.shape.depth.div_ceil(tile.depth));
    let half = [LEFT, RIGHT].map(|side| tile.depth * tile.pitch(side));
    let shared = half.map(|quads| emitter.code.shared_quads(product.element, 2 * quads as u32));

    emitter.workgroups(product.tile_count(tile.lines), threads, |group| {
        let [batch, row, column] = product.tile_origin(group, tile.lines);
        let thread = emitter.index(emitter.code.local_index(), threads);
        let own_quads = |side: usize| {
            (0..tile.lines[side] * tile.depth / 4 / threads).map(move |turn| thread + turn * threads)
        };
        let fetch = |step: Index<'t>| {
            [(LEFT, row), (RIGHT, column)].map(|(side, line)| {
                let load = |quad| {
                    product.load_quad(
                        side,
                        batch,
                        [line, step * tile.depth],
                        [tile.lines[side], tile.depth],
                        quad,
                    )
                };
                own_quads(side).map(load).collect::<Vec<_>>()
            })
        };
        let publish = |fetched: [Vec<[Scalar<'c>; 4]>; 2], parity: Index<'t>| {
            for (side, fetched) in fetched.into_iter().enumerate() {
                for (quad, scalars) in own_quads(side).zip(fetched) {
                    place_quad(product, tile, side, shared[side], parity * half[side], quad, scalars);
                }
            }
            emitter.code.barrier();
        };

        let (down, across) = thread.divide(tile.threads_along(RIGHT));
        let own_line = |side: usize, quad: usize| [down, across][side] + quad * tile.threads_along(side);
        let totals = product.accumulators(4 * tile.quads, 4 * tile.quads);
        let zero = emitter.indices.constant(0);
        publish(fetch(zero), zero);
        emitter.repeat(steps, |step| {
            // The last step fetches a slice that nobody reads, which is cheaper than asking.
            let fetched = fetch((step + 1).confine(steps).0);
            let parity = step.divide(2).1;
            for depth in 0..tile.depth {
                let [lefts, rights] = [LEFT, RIGHT].map(|side| {
                    let first = parity * half[side] + depth * tile.pitch(side);
                    (0..tile.quads)
                        .flat_map(|quad| shared[side].load4(emitter.number(first + own_line(side, quad))))
                        .collect::<Vec<_>>()
                });
                totals.iter().zip(lefts).for_each(|(totals, left)| product.accumulate(totals, left, &rights));
            }
            publish(fetched, parity.scaled(-1) + 1);
        });

        for (line, totals) in totals.iter().enumerate() {
            for (quad, totals) in current(totals).chunks(4).enumerate() {
                product.store(
                    batch,
                    row + own_line(LEFT, line / 4) * 4 + line % 4,
                    column + own_line(RIGHT, quad) * 4,
                    totals,
                );
            }
        }
    });
}

/// Shared memory runs along the lines, so a quad that runs along the depth is turned as it is written.
fn place_quad<'t, 'c>(
    product: &Product<'_, 't, 'c>,
    tile: Tile,
    side: usize,
    shared: SharedQuads<'c>,
    half: Index<'t>,
    quad: Index<'t>,
    scalars: [Scalar<'c>; 4],
) {
    let emitter = product.emitter;
    let [line, depth] = product.quad_origin(side, [tile.lines[side], tile.depth], quad);
    let (line_quad, component) = line.divide(4);
    let at = |step: usize| emitter.number(half + (depth + step) * tile.pitch(side) + line_quad);
    if product.along_depth[side] {
        scalars
            .into_iter()
            .enumerate()
            .for_each(|(step, scalar)| shared.store(at(step), emitter.number(component), scalar));
    } else {
        shared.store4(at(0), scalars);
    }
}

/// The largest tile that fits the device, keeps it busy, and is not mostly past the edges.
fn choose(product: &Product<'_, '_, '_>) -> Tile {
    let (target, shape, bytes) = (product.emitter.target, product.shape, product.element.bytes());
    let suits = |tile: &Tile| {
        let (count, area) = (product.tile_count(tile.lines), tile.lines[0] * tile.lines[1]);
        tile.threads() <= widest_workgroup(target)
            && 2 * tile.depth * 4 * (tile.pitch(LEFT) + tile.pitch(RIGHT)) * bytes
                <= target.shared_memory_bytes as usize
            && (bytes == 4 || tile.quads == 1)
            && count * tile.threads() >= target.compute_units as usize * 128
            && 3 * count * area <= 4 * shape.batch * shape.rows * shape.columns
    };
    TILES.into_iter().find(suits).unwrap_or(TILES[TILES.len() - 1])
}
