//! Recognises a softmax along the keys, with whatever a program does to its weights afterwards.
//!
//! JAX's `softmax(x, where=m)` is `e = exp(y - max(y)); where(m, e / sum(where(m, e, 0)), 0)`, with
//! `y = where(m, x, -inf)`. Dropout multiplies the weights. PyTorch zeroes the rows that have no key.

use super::mask::{Condition, Mask};
use super::path::{Path, is_softmax_type};
use crate::index::Index;
use crate::ir::{Binary, Comparison, Element, Graph, Op, ScalarOp, Unary};

/// Bounds the search, which tries both operands of a product.
const MOST_FACTORS: usize = 4;

pub struct Matcher<'a> {
    /// The variable that runs over the keys. It is the newest, so `newest_variable` tells what depends on it.
    pub key: Index<'a>,
    pub keys: usize,
    /// How many weights there are in all.
    pub cells: usize,
}

pub struct Softmax<'a> {
    pub logits: Path<'a>,
    pub mask: Mask<'a>,
    pub factors: Vec<Factor<'a>>,
    pub zeroes_empty_rows: bool,
    /// The narrowest type that the weights pass through.
    pub rounding: Element,
}

pub enum Factor<'a> {
    /// Multiplying or dividing by it.
    By(Binary, Path<'a>),
    /// Zero where it fails.
    Unless(Condition<'a>),
}

impl<'a> Matcher<'a> {
    pub fn weights(&self, weights: &Path<'a>) -> Option<Softmax<'a>> {
        self.weights_with_room_for(weights, MOST_FACTORS)
    }

    fn weights_with_room_for(&self, weights: &Path<'a>, factors: usize) -> Option<Softmax<'a>> {
        let weights = weights.past_roundings();
        let inner = |path: &Path<'a>| self.weights_with_room_for(path, factors.checked_sub(1)?);
        if let Some((condition, other, _)) = Condition::of(&weights, |number| number == 0.0) {
            let mut softmax = Softmax { zeroes_empty_rows: true, ..inner(&other)? };
            let is_emptiness =
                self.is_emptiness(&condition.test, &softmax.logits) == Some(condition.is_negated);
            if !is_emptiness && !softmax.mask.removes(&condition) {
                condition.test.product(self.cells).is_none().then_some(())?;
                softmax.factors.push(Factor::Unless(condition));
            }
            return Some(softmax);
        }
        let [quotient, product] =
            [Binary::Divide, Binary::Multiply].map(|op| weights.operands(ScalarOp::Binary(op)));
        let pairs = match (quotient, product) {
            (Some([a, b]), _) => vec![(Binary::Divide, a, b)],
            (_, Some([a, b])) => vec![(Binary::Multiply, a.clone(), b.clone()), (Binary::Multiply, b, a)],
            _ => return None,
        };
        pairs.into_iter().find_map(|(op, main, other)| {
            self.normalised(op, &main, &other).or_else(|| {
                let mut softmax = inner(&main).filter(|_| other.product(self.cells).is_none())?;
                softmax.factors.push(Factor::By(op, other));
                Some(softmax)
            })
        })
    }

    /// `powers / sum(powers)`, or `powers * (1 / sum(powers))`.
    fn normalised(&self, op: Binary, powers: &Path<'a>, other: &Path<'a>) -> Option<Softmax<'a>> {
        let sum = match op {
            Binary::Divide => other.clone(),
            _ => {
                let [one, sum] = other.past_roundings().operands(ScalarOp::Binary(Binary::Divide))?;
                (one.as_number() == Some(1.0)).then_some(sum)?
            }
        };
        let (softmax, powers) = (self.powers(powers)?, powers.past_roundings());
        let terms = self.reduced(&sum, |combiner| combiner.as_commutative_op() == Some(Binary::Add))?;
        let masked = Condition::of(&terms, |number| number == 0.0).filter(|it| softmax.mask.removes(&it.0));
        (masked.map_or(terms, |it| it.1.past_roundings()).end() == powers.end()).then_some(softmax)
    }

    /// The softmax that `exp(logits - max(logits))` would be, if it were divided by its sum.
    pub fn powers(&self, powers: &Path<'a>) -> Option<Softmax<'a>> {
        let powers = powers.past_roundings();
        let [shifted] = powers.operands(ScalarOp::Unary(Unary::Exp))?;
        let [logits, largest] = shifted.past_roundings().operands(ScalarOp::Binary(Binary::Subtract))?;
        let is_shifted = self.reduced(&largest, keeps_the_largest)?.end() == logits.past_roundings().end();
        let (mask, rounding) = (Mask::of(&logits, self.cells), powers.rounding);
        (is_shifted && is_softmax_type(logits.element())).then_some(Softmax {
            logits,
            mask,
            factors: Vec::new(),
            zeroes_empty_rows: false,
            rounding,
        })
    }

    /// The present key's term, if the path leads to a reduction over the keys.
    pub fn reduced(&self, path: &Path<'a>, suits: impl Fn(&Graph) -> bool) -> Option<Path<'a>> {
        let path = path.past_roundings();
        let Op::Reduce { columns, combiner } = &path.node().op else { return None };
        let is_of_row = path.value.result == 0 && path.at.newest_variable() < self.key.newest_variable();
        (is_of_row && *columns == self.keys && suits(combiner)).then(|| {
            Path::new(path.graph, path.node().operands[0], path.at * self.keys + self.key).past_roundings()
        })
    }

    /// True if the test says that all of the row's logits are minus infinity, and false if it says the opposite.
    fn is_emptiness(&self, test: &Path<'a>, logits: &Path<'a>) -> Option<bool> {
        let (test, says_empty) = past_negations(test);
        let (term, is_all) =
            [(Binary::And, true), (Binary::Or, false)].into_iter().find_map(|(op, is_all)| {
                Some((self.reduced(&test, |combiner| combiner.as_commutative_op() == Some(op))?, is_all))
            })?;
        let (term, is_plain) = past_negations(&term);
        let comparison = if is_all == is_plain { Comparison::Eq } else { Comparison::Ne };
        let [logit, lowest] = term.operands(ScalarOp::Compare { comparison, total_order: false })?;
        let matches = lowest.as_number() == Some(f64::NEG_INFINITY)
            && logit.past_roundings().end() == logits.past_roundings().end();
        matches.then_some(is_all == says_empty)
    }
}

/// The path past views and `not`s, and whether the number of `not`s is even.
fn past_negations<'a>(path: &Path<'a>) -> (Path<'a>, bool) {
    let (mut path, mut is_even) = (path.past_views(), true);
    while let Some([inner]) = path.operands(ScalarOp::Unary(Unary::Not)) {
        (path, is_even) = (inner.past_views(), !is_even);
    }
    (path, is_even)
}

/// Exporters from PyTorch find the maximum together with its index, by a select.
fn keeps_the_largest(combiner: &Graph) -> bool {
    let (node, count) = (combiner.node(combiner.results()[0].node), combiner.results().len());
    let are_the_two = |operands: &[_]| {
        [0, count].iter().all(|&index| operands.iter().any(|&it| *combiner.op(it) == Op::Parameter(index)))
    };
    match node.op {
        Op::Map(ScalarOp::Binary(Binary::Max)) => are_the_two(&node.operands),
        Op::Map(ScalarOp::Select) => are_the_two(&node.operands[1..]),
        _ => false,
    }
}
