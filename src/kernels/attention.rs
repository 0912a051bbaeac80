//! Flash attention: `softmax(f(Q K)) V` in one kernel, which never stores the scores.
//!
//! A workgroup takes a tile of queries through the keys, a tile at a time. Each query keeps the largest
//! logit so far, and rescales its sums when that grows: after logits `1 2` and then `5`, the sums so far
//! are multiplied by `exp(2 - 5)`. The threads that share a query are neighbours in a subgroup, and each
//! has some of its keys and some of its output columns.
//!
//! The totals are kept divided by the power of two above the sum of their weights. That is exact, and an
//! average of values near the largest float then cannot overflow on the way.
//!
//! Where there are too few queries to fill the device, the keys are split, and [`merge_parts`] follows.

use std::fmt::{self, Display, Formatter};

use super::Scratch;
use super::emitter::Emitter;
use super::gemm::shared_tile::{SharedQuads, Tile};
use super::gemm::{Arrangement, LEFT, Product, RIGHT, current, split_k};
use crate::index::Index;
use crate::ir::{Binary, Comparison, Element, Graph, ScalarOp, TensorType, Unary};
use crate::spirv::{self, Scalar, Variable};

/// A thread has one quad of queries.
const QUERIES_EACH: usize = 4;
pub const KEYS_PER_PASS: usize = 2;
/// Of an f32.
const EXPONENT: u32 = 0xff << 23;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    /// The softmax times the values. A part of its split is whole tiles of keys.
    pub output: Arrangement,
    pub scores: Option<Arrangement>,
    /// Of the scores: queries by keys.
    pub tile: Tile,
    /// The output columns that each thread keeps. Wider values take several workgroups.
    pub columns_each: usize,
    pub epilogue_quads: usize,
}

impl Config {
    /// The threads that share a query.
    pub fn sharers(&self) -> usize {
        self.tile.threads_along(RIGHT)
    }

    pub fn keys_each(&self) -> usize {
        4 * self.tile.quads[RIGHT]
    }

    /// The queries and output columns of a workgroup.
    pub fn output_tile(&self) -> [usize; 2] {
        [self.tile.lines[LEFT], self.sharers() * self.columns_each]
    }

    /// Room for the panels of queries and keys, and in turn for one pass's weights and values.
    pub fn shared_quads(&self) -> usize {
        self.tile.shared_quads().max(self.sharers() * KEYS_PER_PASS * self.pitch() / 4)
    }

    /// One key's weights and values, and a quad more, so that neighbouring keys are on different banks.
    fn pitch(&self) -> usize {
        self.output_tile().iter().sum::<usize>() + 4
    }
}

impl Display for Config {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "flash-attention {}, {} columns", self.tile, self.output_tile()[RIGHT])?;
        match self.output.split.parts {
            1 => Ok(()),
            parts => write!(f, ", keys split {parts}"),
        }
    }
}

/// For each part and query, the largest logit and the sum of the weights.
pub fn statistics_type(graph: &Graph, output: Arrangement) -> TensorType {
    let shape = output.split.of(output.product.shape(graph));
    TensorType::new(Element::F32, &[shape.batch, shape.rows, 2])
}

/// One thread's place in the work, and what it has summed so far for each of its queries.
struct Worker<'e, 't, 'c> {
    emitter: &'e Emitter<'t, 'c>,
    config: &'e Config,
    output: Product<'e, 't, 'c>,
    shared: SharedQuads<'e, 't, 'c>,
    /// The batch, first query and first output column of the tile.
    origin: [Index<'t>; 3],
    thread: Index<'t>,
    totals: Vec<Vec<Variable<'c>>>,
    largest: [Variable<'c>; QUERIES_EACH],
    sums: [Variable<'c>; QUERIES_EACH],
}

pub(super) fn emit(emitter: &Emitter<'_, '_>, config: &Config) {
    let (output, tile_keys) = (Product::new(emitter, config.output), config.tile.lines[RIGHT]);
    let shared = SharedQuads::new(&output, config.shared_quads());
    let for_each_query = |initial| [(); QUERIES_EACH].map(|()| emitter.code.variable(initial));
    emitter.workgroups(output.shape.tile_count(config.output_tile()), |workgroup| {
        let worker = Worker {
            emitter,
            config,
            output,
            shared,
            origin: output.tile_origin(workgroup, config.output_tile()),
            thread: emitter.index(emitter.subgroup_ordered_number(), config.tile.threads()),
            totals: output.accumulators(QUERIES_EACH, config.columns_each),
            largest: for_each_query(number(emitter, f32::NEG_INFINITY)),
            sums: for_each_query(output.zero()),
        };
        emitter.repeat(output.shape.depth.div_ceil(tile_keys), |turn| {
            let weights = worker.weights(turn * tile_keys);
            worker.add_values(turn * tile_keys, &weights);
        });
        worker.store();
    });
}

impl<'t, 'c> Worker<'_, 't, 'c> {
    /// For each of the thread's queries, the weights of its keys in the tile from `first_key`.
    fn weights(&self, first_key: Index<'t>) -> Vec<Vec<Scalar<'c>>> {
        let (emitter, whole) = (self.emitter, self.output.unsplit().shape);
        let [batch, first_key] = self.output.in_whole(self.origin[0], first_key);
        let scores = self.config.scores.map(|scores| {
            let (scores, origin) = (Product::new(emitter, scores), [batch, self.origin[1], first_key]);
            (scores.result, self.config.tile.multiply(&scores, self.shared, origin, self.thread))
        });
        let logits = self.config.output.product.operands(emitter.graph)[LEFT];
        let logit = |query: usize, key: usize| {
            let row = batch * whole.rows + self.own_query(query).confine(whole.rows).0;
            let (column, exists) = (first_key + self.own_line(RIGHT, key)).confine(whole.depth);
            scores.iter().for_each(|(value, scores)| emitter.provide(*value, scores[query][key]));
            let logit = emitter.element(logits, row * whole.depth + column);
            Scalar::select(emitter.all_hold(exists), logit, number(emitter, f32::NEG_INFINITY))
        };
        let of_query =
            |query| self.weigh(query, (0..self.config.keys_each()).map(|key| logit(query, key)).collect());
        (0..QUERIES_EACH).map(of_query).collect()
    }

    /// One step of the online softmax.
    fn weigh(&self, query: usize, logits: Vec<Scalar<'c>>) -> Vec<Scalar<'c>> {
        let (emitter, before, sum_before) = (self.emitter, self.largest[query].get(), self.sums[query].get());
        let own_largest = logits.iter().fold(before, |most, &logit| most.binary(Binary::Max, logit));
        let after = self.among_sharers(Binary::Max, own_largest);
        let decay = weight(emitter, before, after);
        let mut weights: Vec<_> = logits.into_iter().map(|logit| weight(emitter, logit, after)).collect();
        let own_sum = weights[1..].iter().fold(weights[0], |sum, &weight| sum.binary(Binary::Add, weight));
        let sum =
            Scalar::apply(ScalarOp::Fma, &[sum_before, decay, self.among_sharers(Binary::Add, own_sum)]);
        self.largest[query].set(after);
        self.sums[query].set(sum);

        let rescale = times(times(decay, inverse_power_above(sum)), power_above(sum_before));
        self.totals[query].iter().for_each(|total| total.set(times(total.get(), rescale)));
        weights.iter_mut().for_each(|weight| *weight = times(*weight, inverse_power_above(sum)));
        weights
    }

    /// The weights and values pass through shared memory a few keys at a time. Each pass takes the thread's
    /// first weights, and moves the others forward.
    fn add_values(&self, first_key: Index<'t>, weights: &[Vec<Scalar<'c>>]) {
        let (emitter, config) = (self.emitter, self.config);
        let (sharers, pitch) = (config.sharers(), config.pitch());
        let waiting: Vec<Vec<_>> = weights
            .iter()
            .map(|row| row.iter().map(|&weight| emitter.code.variable(weight)).collect())
            .collect();
        emitter.repeat(config.keys_each() / KEYS_PER_PASS, |pass| {
            let weights: Vec<_> = waiting.iter().map(|row| current(row)).collect();
            let of_keys = (0..KEYS_PER_PASS).map(|key| std::array::from_fn(|query| weights[query][key]));
            for (key, of_key) in of_keys.enumerate() {
                let slot = self.thread.divide(sharers).1 + key * sharers;
                self.shared.store(slot * pitch + self.own_line(LEFT, 0), 1, of_key);
            }
            for (row, weights) in waiting.iter().zip(&weights) {
                row.iter().zip(&weights[KEYS_PER_PASS..]).for_each(|(weight, &next)| weight.set(next));
            }
            self.publish_values(first_key, pass);
            emitter.code.barrier();
            emitter.repeat_unrolled(sharers * KEYS_PER_PASS, config.tile.unroll, |slot| {
                let load = |place| {
                    self.shared.load(slot * pitch + config.tile.lines[LEFT] + self.own_line(RIGHT, place))
                };
                let values: Vec<_> = (0..config.columns_each).step_by(4).flat_map(load).collect();
                for (totals, weight) in
                    self.totals.iter().zip(self.shared.load(slot * pitch + self.own_line(LEFT, 0)))
                {
                    self.output.accumulate(totals, weight, &values);
                }
            });
            emitter.code.barrier();
        });
    }

    /// Puts the values of one pass's keys in shared memory, each beside that key's weights.
    fn publish_values(&self, first_key: Index<'t>, pass: Index<'t>) {
        let (emitter, config, [batch, _, first_column]) = (self.emitter, self.config, self.origin);
        let ([queries, width], sharers, threads) =
            (config.output_tile(), config.sharers(), config.tile.threads());
        let quads = sharers * KEYS_PER_PASS * width / 4;
        for round in 0..quads.div_ceil(threads) {
            let (quad, exists) = (self.thread + round * threads).confine(quads);
            let (slot, column) = (quad * 4).divide(width);
            let (key, owner) = slot.divide(sharers);
            let key = first_key + config.tile.own_line(owner, RIGHT, pass * KEYS_PER_PASS + key);
            let load =
                |place| self.output.widen(self.output.load(RIGHT, batch, first_column + column + place, key));
            let (values, at) = ([0, 1, 2, 3].map(load), slot * config.pitch() + queries + column);
            emitter.when(emitter.all_hold(exists), || self.shared.store(at, 1, values));
        }
    }

    fn store(&self) {
        let (emitter, [batch, first_query, first_column]) = (self.emitter, self.origin);
        let sums = self.sums.map(|sum| sum.get());
        let mut totals: Vec<_> = self.totals.iter().map(|totals| current(totals)).collect();
        if self.config.output.split.parts == 1 {
            for (totals, sum) in totals.iter_mut().zip(sums) {
                let share = reciprocal(emitter, times(sum, inverse_power_above(sum)));
                totals.iter_mut().for_each(|total| *total = times(*total, share));
            }
        } else {
            for (query, sum) in sums.into_iter().enumerate() {
                let (row, exists) = self.own_query(query).confine(self.output.shape.rows);
                let is_first_column = (first_column + self.own_line(RIGHT, 0)).confine(1).1;
                let at = (batch * self.output.shape.rows + row) * 2;
                emitter.when(emitter.all_hold(exists.into_iter().chain(is_first_column)), || {
                    let statistics = [self.largest[query].get(), sum];
                    emitter.store_to(emitter.scratch(Scratch::Statistics), &[at, at + 1], &statistics)
                });
            }
        }
        let own_line = |side, number| self.config.tile.own_line(self.thread, side, number);
        self.output.store_tile(batch, &totals, self.config.epilogue_quads, |query, quad| {
            [first_query + own_line(LEFT, query), first_column + own_line(RIGHT, quad * 4)]
        });
    }

    fn own_line(&self, side: usize, number: usize) -> Index<'t> {
        self.config.tile.own_line(self.thread, side, self.emitter.indices.constant(number))
    }

    fn own_query(&self, number: usize) -> Index<'t> {
        self.origin[1] + self.own_line(LEFT, number)
    }

    fn among_sharers(&self, op: Binary, own: Scalar<'c>) -> Scalar<'c> {
        (0..self.config.sharers().ilog2()).fold(own, |all, bit| all.binary(op, all.shuffle_xor(1 << bit)))
    }
}

/// The last kernel of split attention: it rescales the parts to one largest logit, and adds them.
pub(super) fn merge_parts<'c>(emitter: &Emitter<'_, 'c>, output: Arrangement) {
    let product = Product::new(emitter, output);
    let statistic =
        |row, which: usize| emitter.load_from(emitter.scratch(Scratch::Statistics), row * 2 + which);
    split_k::combine_parts(&product, |parts| {
        let largest = emitter.code.variable(number(emitter, f32::NEG_INFINITY));
        parts.for_each(|row: Index<'_>, _| largest.set(largest.get().binary(Binary::Max, statistic(row, 0))));
        let (largest, sum) = (largest.get(), emitter.code.variable(product.zero()));
        let decay = |row| weight(emitter, statistic(row, 0), largest);
        let add = |total: &Variable<'c>, exists, [factor, part]: [Scalar<'c>; 2]| {
            total.set(Scalar::select(
                exists,
                Scalar::apply(ScalarOp::Fma, &[factor, part, total.get()]),
                total.get(),
            ))
        };
        parts.for_each(|row, exists| add(&sum, exists, [decay(row), statistic(row, 1)]));
        let (share, totals) = (
            reciprocal(emitter, sum.get()),
            product.accumulators(1, split_k::vector(product.shape)).concat(),
        );
        parts.for_each(|row, exists| {
            let factor = times(times(decay(row), power_above(statistic(row, 1))), share);
            totals.iter().zip(parts.totals(row)).for_each(|(total, part)| add(total, exists, [factor, part]));
        });
        current(&totals)
    });
}

/// `exp(logit - largest)`. While every key is masked out, that would be NaN, so it is zero.
fn weight<'c>(emitter: &Emitter<'_, 'c>, logit: Scalar<'c>, largest: Scalar<'c>) -> Scalar<'c> {
    let equals = ScalarOp::Compare { comparison: Comparison::Eq, total_order: false };
    let is_masked = Scalar::apply(equals, &[largest, number(emitter, f32::NEG_INFINITY)]).value();
    logit.binary(Binary::Subtract, Scalar::select(is_masked, number(emitter, 0.0), largest)).unary(Unary::Exp)
}

/// 8 for a sum of 5. A sum of weights is zero, or else at least one and far from the largest float.
fn power_above(sum: Scalar<'_>) -> Scalar<'_> {
    from_bits((bits(sum) & EXPONENT) + (1 << 23))
}

/// Negating a float's exponent reflects its bits about those of one.
fn inverse_power_above(sum: Scalar<'_>) -> Scalar<'_> {
    from_bits(!bits(power_above(sum)) + (2 * 1f32.to_bits() + 1))
}

fn bits(x: Scalar<'_>) -> spirv::Value<'_> {
    Scalar::apply(ScalarOp::Bitcast(Element::U32), &[x]).value()
}

fn from_bits(bits: spirv::Value<'_>) -> Scalar<'_> {
    Scalar::apply(ScalarOp::Bitcast(Element::F32), &[Scalar::from_value(Element::U32, bits)])
}

fn times<'c>(a: Scalar<'c>, b: Scalar<'c>) -> Scalar<'c> {
    a.binary(Binary::Multiply, b)
}

fn reciprocal<'c>(emitter: &Emitter<'_, 'c>, x: Scalar<'c>) -> Scalar<'c> {
    number(emitter, 1.0).binary(Binary::Divide, x)
}

fn number<'c>(emitter: &Emitter<'_, 'c>, value: f32) -> Scalar<'c> {
    emitter.code.constant(Element::F32, value.to_bits().into())
}
