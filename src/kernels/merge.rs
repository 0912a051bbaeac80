//! One pass of a stable merge sort.
//!
//! Each thread finds by bisection how many of the elements before its tile come from the left half, and
//! merges its tile from there. Merging `1 4 5 9` with `2 3 7 8` in tiles of two, the third thread finds that
//! two of the first four came from the left, and writes `5 7`.
//!
//! Positions are clamped, so even a comparator that lies stays in bounds.

use super::emitter::Emitter;
use crate::index::Index;
use crate::ir::{Element, Op};
use crate::spirv::{Scalar, Value};

/// One thread's part of a pass over a line whose sorted sequences have `width` elements.
pub(super) struct Tile<'c> {
    pub first: Value<'c>,
    pub size: usize,
    pub width: Value<'c>,
    /// The line's length, which is over `first`, and the most that it may be.
    pub end: Value<'c>,
    pub longest: usize,
}

pub(super) fn emit<'c>(emitter: &Emitter<'_, 'c>) {
    let node = emitter.group.root_node();
    let &Op::Merge { length, tile, ref comparator } = &node.op else { unreachable!("{node} is not a merge") };
    let (inputs, tiles) = (&node.operands[..node.types.len()], length.div_ceil(tile));
    emitter.threads(emitter.group.output_count() / length * tiles, |thread| {
        let (row, own_tile) = thread.divide(tiles);
        let precedes = |a: &[Scalar<'c>], b: &[Scalar<'c>]| {
            let pairs: Vec<_> = a.iter().zip(b).flat_map(|(&a, &b)| [a, b]).collect();
            emitter.call(comparator, &pairs)[0].value()
        };
        let load = |column| emitter.elements(inputs, row * length + emitter.index(column, length));
        let width = emitter.element(node.operands[inputs.len()], emitter.indices.constant(0)).value();
        let (first, end) = (emitter.number(own_tile * tile), emitter.code.u32(length as u32));
        Tile { first, size: tile, width, end, longest: length }.merge(
            emitter,
            precedes,
            load,
            |step, least| {
                let (column, exists) = (own_tile * tile + step).confine(length);
                emitter.when(emitter.all_hold(exists), || {
                    for (output, &scalar) in least.iter().enumerate() {
                        emitter.store(output, &[row * length + column], &[scalar]);
                    }
                });
            },
        );
    });
}

impl<'c> Tile<'c> {
    /// Gives `store` each of the tile's elements in turn. Those past the end of the line are arbitrary.
    pub fn merge<'t>(
        self,
        emitter: &Emitter<'t, 'c>,
        precedes: impl Fn(&[Scalar<'c>], &[Scalar<'c>]) -> Value<'c>,
        load: impl Fn(Value<'c>) -> Vec<Scalar<'c>>,
        store: impl FnOnce(Index<'t>, &[Scalar<'c>]),
    ) {
        let (Self { first, size, width, end, longest }, code) = (self, emitter.code);
        let word = |value| Scalar::from_value(Element::U32, value);
        let counter = |initial| code.variable(word(initial));
        let load = |column: Value<'c>| load(column.min(end - 1));

        let start = first & !(width * 2 - 1);
        let (middle, limit) = ((start + width).min(end), (start + width * 2).min(end));
        let before = first - start;
        let (low, high) =
            (counter(before.max(limit - middle) - (limit - middle)), counter(before.min(middle - start)));
        let bisect = || {
            let (from, to) = (low.get().value(), high.get().value());
            let guess = (from + to) / 2;
            let too_many = precedes(&load(middle + before - guess - 1), &load(start + guess));
            low.set(word(too_many.select(from, guess + 1)));
            high.set(word(too_many.select(guess, to)));
        };
        code.repeat_while(
            longest.ilog2() + 1,
            || low.get().value().lt(high.get().value()),
            || emitter.scoped(bisect),
        );

        let taken = low.get().value();
        let places = [counter(start + taken), counter(middle + before - taken)];
        let heads = places.map(|place| {
            load(place.get().value()).into_iter().map(|scalar| code.variable(scalar)).collect::<Vec<_>>()
        });
        emitter.repeat(size, |step| {
            let [left, right] = places.map(|place| place.get().value());
            let [left_head, right_head] =
                heads.each_ref().map(|head| head.iter().map(|part| part.get()).collect::<Vec<_>>());
            let from_right = left.ge(middle) | (right.lt(limit) & precedes(&right_head, &left_head));
            store(step, &choose(from_right, &right_head, &left_head));
            places[0].set(word(from_right.select(left, left + 1)));
            places[1].set(word(from_right.select(right + 1, right)));
            for (part, next) in load(from_right.select(right, left) + 1).into_iter().enumerate() {
                heads[0][part].set(Scalar::select(from_right, left_head[part], next));
                heads[1][part].set(Scalar::select(from_right, next, right_head[part]));
            }
        });
    }
}

pub(super) fn choose<'c>(condition: Value<'c>, yes: &[Scalar<'c>], no: &[Scalar<'c>]) -> Vec<Scalar<'c>> {
    yes.iter().zip(no).map(|(&yes, &no)| Scalar::select(condition, yes, no)).collect()
}
