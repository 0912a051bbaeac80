//! `softmax(f(Q K)) V` in one kernel, which never stores the scores.
//!
//! A workgroup takes a tile of queries through the keys, a tile at a time. Each query keeps the largest
//! logit so far, and rescales its sums when that grows. The threads that share a query are neighbours in
//! a subgroup: each has some of its keys and some of its output columns.

use super::Anchor;
use super::emitter::Emitter;
use super::gemm::shared_tile::Tile;
use super::gemm::{Arrangement, LEFT, Product, RIGHT, current};
use crate::index::Index;
use crate::ir::{Binary, Comparison, Element, MatmulShape, ScalarOp, Unary};
use crate::spirv::Scalar;

pub const QUERIES_EACH: usize = 4;
pub const KEYS_EACH: usize = 8;
const KEYS_PER_PASS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    pub tile: Tile,
    pub output: Arrangement,
    pub scores: Option<Arrangement>,
}

impl std::fmt::Display for Config {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "flash-attention {}x{}", self.tile.lines[LEFT], self.tile.lines[RIGHT])
    }
}

/// Room for the slices of queries and keys, and in turn for one pass's weights and values.
pub fn shared_quads(shape: MatmulShape, tile: Tile) -> usize {
    let pass_keys = tile.lines[RIGHT] / KEYS_EACH * KEYS_PER_PASS;
    tile.shared_quads().max(pass_keys * pitch(shape, tile))
}

/// The quads of one key's weights and values, and one more, so that neighbouring keys are on different banks.
fn pitch(shape: MatmulShape, tile: Tile) -> usize {
    (tile.lines[LEFT] + padded_columns(shape, tile)) / 4 + 1
}

/// Each thread has a whole number of quads of the output's columns.
pub fn padded_columns(shape: MatmulShape, tile: Tile) -> usize {
    shape.columns.next_multiple_of(4 * tile.lines[RIGHT] / KEYS_EACH)
}

pub(super) fn emit<'t, 'c>(emitter: &Emitter<'t, 'c>, config: &Config) {
    let Anchor::Attention(attention) = emitter.group.anchor else {
        unreachable!("the group is not attention")
    };
    let (code, tile) = (emitter.code, config.tile);
    let output = Product::new(emitter, attention.output.node, config.output);
    let scores =
        attention.scores.zip(config.scores).map(|(scores, it)| Product::new(emitter, scores.node, it));
    let MatmulShape { rows: queries, depth: keys, .. } = output.shape;
    let (threads, tile_keys, width) = (tile.threads(), tile.lines[RIGHT], padded_columns(output.shape, tile));
    let sharers = tile_keys / KEYS_EACH;
    let (pass_keys, pitch) = (sharers * KEYS_PER_PASS, pitch(output.shape, tile));
    let shared = code.shared_quads(Element::F32, shared_quads(output.shape, tile) as u32);
    let (zero, lowest) = (output.zero(), code.constant(Element::F32, f32::NEG_INFINITY.to_bits().into()));
    let among_sharers = |op: Binary, own: Scalar<'c>| {
        (0..sharers.ilog2()).fold(own, |all, bit| all.binary(op, all.shuffle_xor(1 << bit)))
    };

    emitter.workgroups(output.tile_count([tile.lines[LEFT], width]), |group| {
        let [batch, first_query, _] = output.tile_origin(group, [tile.lines[LEFT], width]);
        let thread = emitter.index(emitter.subgroup_ordered_number(), threads);
        let own_column = |place: usize| tile.own_line(thread, RIGHT, place);
        let totals = output.accumulators(QUERIES_EACH, width / sharers);
        let [largest, sums] =
            [lowest, zero].map(|initial| [(); QUERIES_EACH].map(|()| code.variable(initial)));

        emitter.repeat(keys.div_ceil(tile_keys), |turn| {
            let first_key = turn * tile_keys;
            let products = scores.as_ref().map(|scores| {
                (scores.result, tile.multiply(scores, shared, [batch, first_query, first_key], thread))
            });
            let weigh = |query: usize| {
                let row =
                    batch * queries + (first_query + tile.own_line(thread, LEFT, query)).confine(queries).0;
                let logit = |key: usize| {
                    let (column, exists) = (first_key + own_column(key)).confine(keys);
                    products
                        .iter()
                        .for_each(|(value, products)| emitter.provide(*value, products[query][key]));
                    Scalar::select(
                        emitter.all_hold(exists),
                        emitter.element(attention.logits, row * keys + column),
                        lowest,
                    )
                };
                let logits: Vec<_> = (0..KEYS_EACH).map(logit).collect();
                let before = largest[query].get();
                let after = among_sharers(
                    Binary::Max,
                    logits.iter().fold(before, |most, &logit| most.binary(Binary::Max, logit)),
                );
                // While every key is masked out, subtracting the largest would make NaNs.
                let masked = Scalar::apply(
                    ScalarOp::Compare { comparison: Comparison::Eq, total_order: false },
                    &[after, lowest],
                );
                let weight = |logit: Scalar<'c>| {
                    logit
                        .binary(Binary::Subtract, Scalar::select(masked.value(), zero, after))
                        .unary(Unary::Exp)
                };
                let weights: Vec<_> = logits.into_iter().map(weight).collect();
                largest[query].set(after);
                totals[query]
                    .iter()
                    .chain([&sums[query]])
                    .for_each(|sum| sum.set(sum.get().binary(Binary::Multiply, weight(before))));
                sums[query].set(
                    weights.iter().fold(sums[query].get(), |sum, &weight| sum.binary(Binary::Add, weight)),
                );
                weights
            };
            let weights: Vec<_> = (0..QUERIES_EACH).map(weigh).collect();

            // The weights and values pass through shared memory a few keys at a time. Each pass takes the
            // thread's first weights, and moves the others forward.
            let waiting: Vec<Vec<_>> =
                weights.iter().map(|row| row.iter().map(|&weight| code.variable(weight)).collect()).collect();
            emitter.repeat(KEYS_EACH / KEYS_PER_PASS, |pass| {
                let (down, across) = thread.divide(sharers);
                let weights: Vec<_> = waiting.iter().map(|row| current(row)).collect();
                let of_key = |key: usize| std::array::from_fn(|query| weights[query][key]);
                for key in 0..KEYS_PER_PASS {
                    shared.store4(emitter.number((across + key * sharers) * pitch + down), of_key(key));
                }
                for (row, weights) in waiting.iter().zip(&weights) {
                    row.iter().zip(&weights[KEYS_PER_PASS..]).for_each(|(weight, &next)| weight.set(next));
                }
                for round in 0..(pass_keys * width / 4).div_ceil(threads) {
                    let (quad, exists) = (thread + round * threads).confine(pass_keys * width / 4);
                    let (slot, column) = quad.divide(width / 4);
                    let (key, owner) = slot.divide(sharers);
                    let (own_quad, place) = (pass * KEYS_PER_PASS + key).divide(4);
                    let key = first_key + (owner + own_quad * sharers) * 4 + place;
                    let values = [0, 1, 2, 3].map(|place| output.load(RIGHT, batch, column * 4 + place, key));
                    let at = emitter.number(slot * pitch + tile.lines[LEFT] / 4 + column);
                    emitter.when(emitter.all_hold(exists), || shared.store4(at, values));
                }
                code.barrier();
                for slot in 0..pass_keys {
                    let load = |quad: Index<'t>| shared.load4(emitter.number(quad + slot * pitch));
                    let own_values =
                        (0..width / sharers / 4).map(|quad| across + tile.lines[LEFT] / 4 + quad * sharers);
                    let values: Vec<_> = own_values.flat_map(load).collect();
                    totals
                        .iter()
                        .zip(load(down))
                        .for_each(|(totals, weight)| output.accumulate(totals, weight, &values));
                }
                code.barrier();
            });
        });

        let one = code.constant(Element::F32, 1f32.to_bits().into());
        let normalise = |(totals, sum): (&Vec<_>, crate::spirv::Variable<'c>)| {
            let share = one.binary(Binary::Divide, among_sharers(Binary::Add, sum.get()));
            current(totals).into_iter().map(|total| total.binary(Binary::Multiply, share)).collect::<Vec<_>>()
        };
        let results: Vec<_> = totals.iter().zip(sums).map(normalise).collect();
        for quad in 0..width / sharers / 4 {
            let block: Vec<_> = results.iter().map(|row| &row[4 * quad..][..4]).collect();
            output.store_block(
                batch,
                first_query + tile.own_line(thread, LEFT, 0),
                own_column(4 * quad),
                &block,
            );
        }
    });
}
