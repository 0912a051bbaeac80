//! Attention for few queries, as in decoding, and for CPU drivers: each lane loads what it multiplies.
//!
//! Neighbouring lanes share out the width of a head, and each keeps its part of all the queries. So the
//! heads of one group read each key and value once. With heads of 64 and 8 sharers, a turn is
//!
//! ```text
//! 8 products for each of 8 keys -> shuffles leave lane k with key k's score -> softmax -> weights to all
//! ```
//!
//! A larger team has several such sets of lanes. They take turns at the keys, and pool at the end.

use std::fmt::{self, Display, Formatter};

use super::Attention;
use super::finish::Row;
use super::logits::Cell;
use super::online::{OnlineSoftmax, Statistics, float, larger};
use crate::index::Index;
use crate::ir::{Binary, Element};
use crate::kernels::gemm::{LEFT, Product, RIGHT, current};
use crate::kernels::teams::{Member, Team};
use crate::spirv::{Scalar, Value, Variable};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    pub queries: usize,
    /// The lanes that share a head, and the keys that they take at a time, which are no more than they.
    pub sharers: usize,
    pub keys: usize,
    /// The neighbours in a head that a lane loads together.
    pub vector: usize,
    pub columns_each: usize,
    /// The threads that share the queries.
    pub team: usize,
}

impl Display for Tile {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{} in {} lanes, teams of {}", self.queries, self.keys, self.sharers, self.team)
    }
}

impl Tile {
    pub fn output_tile(self) -> [usize; 2] {
        [self.queries, self.sharers * self.columns_each]
    }

    pub fn keys_of_team(self) -> usize {
        self.keys * self.team / self.sharers
    }

    /// A lane's part of a head of this width.
    pub fn share_of(self, width: usize) -> usize {
        width.div_ceil(self.sharers * self.vector) * self.vector
    }
}

struct Worker<'e, 't, 'c> {
    attention: &'e Attention<'e, 't, 'c>,
    tile: Tile,
    /// The batch, first query and first output column of the tile.
    origin: [Index<'t>; 3],
    /// Its place among the sharers.
    lane: Index<'t>,
    totals: Vec<Vec<Variable<'c>>>,
    softmaxes: Vec<OnlineSoftmax<'c>>,
}

pub(super) fn emit(attention: &Attention<'_, '_, '_>, tile: Tile) {
    let (emitter, output) = (attention.emitter, attention.output);
    let team = Team { size: tile.team, adjacent: true };
    emitter.teams(output.shape.tile_count(tile.output_tile()), team, |member| {
        let (set, lane) = member.rank.divide(tile.sharers);
        let worker = Worker {
            attention,
            tile,
            origin: output.tile_origin(member.job, tile.output_tile()),
            lane,
            totals: output.accumulators(tile.queries, tile.columns_each),
            softmaxes: (0..tile.queries).map(|_| OnlineSoftmax::new(attention)).collect(),
        };
        let queries = attention.scores.map(|scores| (scores, worker.own_queries(&scores)));
        attention.for_each_turn(|turn| {
            let first_key = turn * tile.keys_of_team() + set * tile.keys;
            let cells = worker.own_cells(first_key);
            emitter.when(worker.any_lane_counts(&cells), || {
                let scores =
                    queries.as_ref().map(|(scores, queries)| worker.scores(scores, queries, first_key));
                worker.add_values(first_key, &worker.weights(&cells, scores));
            });
        });
        let sets = member.among_every(tile.sharers);
        let rows = worker.pooled(&sets);
        emitter.when(emitter.leads(&sets), || {
            attention.store(worker.origin[0], rows, |quad| worker.origin[2] + worker.own_place(quad * 4))
        });
    });
}

impl<'t, 'c> Worker<'_, 't, 'c> {
    fn own_queries(&self, scores: &Product<'_, 't, 'c>) -> Vec<Vec<Scalar<'c>>> {
        let batch = self.attention.output.in_whole(self.origin[0], self.constant(0))[0];
        (0..self.tile.queries)
            .map(|query| self.own_part(scores, LEFT, batch, self.origin[1] + query))
            .collect()
    }

    /// The lane's part of one query or key.
    fn own_part(
        &self,
        scores: &Product<'_, 't, 'c>,
        side: usize,
        batch: Index<'t>,
        line: Index<'t>,
    ) -> Vec<Scalar<'c>> {
        let depths =
            (0..self.tile.share_of(scores.shape.depth)).map(|number| self.own_place(self.constant(number)));
        let loaded = scores.load_all(side, batch, &depths.map(|depth| [line, depth]).collect::<Vec<_>>());
        loaded.into_iter().map(|scalar| scores.widen(scalar)).collect()
    }

    /// For each query, the lane's own key.
    fn own_cells(&self, first_key: Index<'t>) -> Vec<Cell<'t, 'c>> {
        let key = first_key + self.lane.divide(self.tile.keys).1;
        (0..self.tile.queries)
            .map(|query| self.attention.cell(self.origin[0], self.origin[1] + query, key))
            .collect()
    }

    /// The whole subgroup must agree, since a turn has shuffles.
    fn any_lane_counts(&self, cells: &[Cell<'t, 'c>]) -> Value<'c> {
        let emitter = self.attention.emitter;
        if !self.attention.config.skips {
            return emitter.code.bool(true);
        }
        let own = cells.iter().fold(emitter.code.bool(false), |any, &cell| any | self.attention.counts(cell));
        let own = Scalar::from_value(Element::U32, own.to_u32());
        let bits = 0..emitter.subgroup_size().unwrap_or(1).ilog2();
        bits.fold(own, |any, bit| any.binary(Binary::Or, any.shuffle_xor(1 << bit))).value().not_equal(0)
    }

    /// For each query, the score of the lane's own key.
    fn scores(
        &self,
        scores: &Product<'_, 't, 'c>,
        queries: &[Vec<Scalar<'c>>],
        first_key: Index<'t>,
    ) -> Vec<Scalar<'c>> {
        let [batch, first_key] = self.attention.output.in_whole(self.origin[0], first_key);
        let mut partials = vec![Vec::new(); queries.len()];
        for key in 0..self.tile.keys {
            let key = self.own_part(scores, RIGHT, batch, first_key + key);
            for (partials, query) in partials.iter_mut().zip(queries) {
                let first = query[0].value() * key[0].value();
                partials.push(
                    query.iter().zip(&key).skip(1).fold(first, |sum, (q, k)| q.value().fma(k.value(), sum)),
                );
            }
        }
        partials.into_iter().map(|partials| self.sum_for_own_key(partials)).collect()
    }

    /// In each round a lane keeps half of its partial sums, and trades the others for its partner's.
    fn sum_for_own_key(&self, mut partials: Vec<Value<'c>>) -> Scalar<'c> {
        for bit in 0..self.tile.sharers.ilog2() {
            let keeps_odd = (self.attention.emitter.number(self.lane) & (1 << bit)).not_equal(0);
            let trade = |pair: &[Value<'c>]| {
                let (even, odd) = (pair[0], pair[pair.len() - 1]);
                keeps_odd.select(odd, even) + float(keeps_odd.select(even, odd)).shuffle_xor(1 << bit).value()
            };
            partials = partials.chunks(2).map(trade).collect();
        }
        float(partials[0])
    }

    /// For each query, the weight of the lane's own key.
    fn weights(&self, cells: &[Cell<'t, 'c>], scores: Option<Vec<Scalar<'c>>>) -> Vec<Scalar<'c>> {
        let of_query = |(query, &cell): (usize, &Cell<'t, 'c>)| {
            let logit = self.attention.logit(cell, scores.as_ref().map(|scores| scores[query]));
            let (weights, rescale) = self.softmaxes[query].step(&[logit], self.tile.keys);
            self.totals[query].iter().for_each(|total| total.set(float(total.get().value() * rescale)));
            float(self.attention.factored(cell, weights[0]))
        };
        cells.iter().enumerate().map(of_query).collect()
    }

    fn add_values(&self, first_key: Index<'t>, weights: &[Scalar<'c>]) {
        let (emitter, output, keys) = (self.attention.emitter, self.attention.output, self.tile.keys as u32);
        let first_lane = match emitter.subgroup_size() == Some(self.tile.sharers as u32) {
            true => emitter.code.u32(0),
            false => emitter.code.subgroup_lane() & !(keys - 1),
        };
        for key in 0..keys {
            let place =
                |number| [self.origin[2] + self.own_place(self.constant(number)), first_key + key as usize];
            let places: Vec<_> = (0..self.tile.columns_each).map(place).collect();
            let values: Vec<_> = output
                .load_all(RIGHT, self.origin[0], &places)
                .into_iter()
                .map(|it| output.widen(it))
                .collect();
            for (totals, weight) in self.totals.iter().zip(weights) {
                output.accumulate(totals, weight.shuffle(first_lane + key), &values);
            }
        }
    }

    /// The rows of the whole team, from those of each set of sharers.
    fn pooled(&self, sets: &Member<'t, 'c>) -> Vec<Row<'t, 'c>> {
        let pool = |values: Vec<Value<'c>>, combine: fn(Value<'c>, Value<'c>) -> Value<'c>| {
            let mut tuples: Vec<_> = values.into_iter().map(|value| vec![float(value)]).collect();
            self.attention
                .emitter
                .pool(sets, &mut tuples, false, |a, b| vec![float(combine(a[0].value(), b[0].value()))]);
            tuples.concat()
        };
        let row = |query: usize| {
            let (own, totals) = (self.softmaxes[query].statistics(), current(&self.totals[query]));
            let query = self.origin[1] + query;
            if self.tile.team == self.tile.sharers {
                return Row { query, statistics: own, totals };
            }
            let largest = pool(vec![own.largest], larger)[0].value();
            let statistics =
                Statistics { largest, sum: pool(vec![own.sum_below(largest)], |a, b| a + b)[0].value() };
            let shares = totals.iter().map(|total| total.value() * own.share_of(statistics));
            Row { query, statistics, totals: pool(shares.collect(), |a, b| a + b) }
        };
        (0..self.tile.queries).map(row).collect()
    }

    /// Where in a head the lane's `number`th element is. The sharers take turns, a vector each.
    fn own_place(&self, number: Index<'t>) -> Index<'t> {
        let (turn, place) = number.divide(self.tile.vector);
        (turn * self.tile.sharers + self.lane) * self.tile.vector + place
    }

    fn constant(&self, number: usize) -> Index<'t> {
        self.lane.arena().constant(number)
    }
}
