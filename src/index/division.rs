//! Quotients and remainders of positions, simplified by what is known of their ranges.
//!
//! With `c` in `0..40`, `(40r + c) / 40` is `r` and the remainder is `c`, so the kernel divides nothing.

use super::{Atom, Index, Sum};

impl Index<'_> {
    /// The quotient, rounded down, and the remainder.
    pub fn divide(self, divisor: usize) -> (Self, Self) {
        let divisor = divisor as i64;
        let (whole, rest) = self.split(divisor);
        let max = rest.range().1;
        if max < divisor {
            return (whole, rest);
        }
        // (g * high + low) / (g * k) is high / k, when low < g.
        let Sum { mut terms, constant } = rest.sum();
        terms.sort_unstable_by_key(|term| -term.1.abs());
        let mut common = divisor;
        for &(_, factor) in &terms {
            common = greatest_common_divisor(common, factor.abs());
            let (high, low) = rest.split(common);
            if common > 1 && low.range().1 < common {
                let (quotient, remainder) = high.divide((divisor / common) as usize);
                return (whole + quotient, remainder.scaled(common) + low);
            }
        }
        let quotient = match (&terms[..], self.arena.atom(terms[0].0)) {
            // (x / a) / b is x / (a * b).
            ([(_, 1)], Atom::Quotient(inner, by)) if constant == 0 => {
                self.arena.get(inner).divide((by * divisor) as usize).0
            }
            _ => rest.wrapped(Atom::Quotient(rest.id, divisor), max / divisor),
        };
        let remainder = Atom::Remainder { dividend: rest.id, divisor, quotient: quotient.id };
        (whole + quotient, rest.wrapped(remainder, divisor - 1))
    }

    /// Turns each `x / d * d + x % d` back into `x`.
    pub fn recombined(self) -> Self {
        let terms = self.sum().terms;
        for &(atom, factor) in &terms {
            if let Atom::Remainder { dividend, divisor, quotient } = self.arena.atom(atom) {
                let multiple = self.arena.get(quotient).scaled(divisor * factor);
                if multiple.sum().terms.iter().all(|term| terms.contains(term)) {
                    let remainder =
                        self.arena.intern(Sum { terms: [(atom, factor)][..].into(), constant: 0 });
                    return (self - remainder - multiple + self.arena.get(dividend).scaled(factor))
                        .recombined();
                }
            }
        }
        self
    }

    /// `whole * divisor + rest`, where the least value of `rest` is in `0..divisor`.
    pub(super) fn split(self, divisor: i64) -> (Self, Self) {
        let Sum { terms, constant } = self.sum();
        let (mut whole, mut rest) = (Sum::default(), Sum { constant, ..Sum::default() });
        let mut least = constant;
        for (atom, factor) in terms {
            if factor % divisor == 0 {
                whole.terms.push((atom, factor / divisor));
            } else {
                rest.terms.push((atom, factor));
                least += (self.arena.facts(atom).max * factor).min(0);
            }
        }
        whole.constant = least.div_euclid(divisor);
        rest.constant -= whole.constant * divisor;
        (self.arena.intern(whole), self.arena.intern(rest))
    }
}

fn greatest_common_divisor(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::index::Indices;

    fn evaluate(index: Index, variables: &[i64]) -> i64 {
        let inner = |id| evaluate(index.arena.get(id), variables);
        let atom = |id| match index.arena.atom(id) {
            Atom::Variable(number) => variables[number],
            Atom::Quotient(dividend, divisor) => inner(dividend) / divisor,
            Atom::Remainder { dividend, divisor, quotient } => inner(dividend) - inner(quotient) * divisor,
            Atom::Confined(id, max) => (inner(id) as u64).min(max as u64) as i64,
            Atom::Read(..) | Atom::Multiple(..) => unreachable!(),
        };
        let Sum { terms, constant } = index.sum();
        constant + terms.iter().map(|&(id, factor)| atom(id) * factor).sum::<i64>()
    }

    proptest! {
        #[test]
        fn chains_of_divisions_agree_with_arithmetic(
            variables in prop::collection::vec((1..30i64, 0..30i64, -24..48i64), 1..4),
            steps in prop::collection::vec((1..25i64, -8..25i64, -3..9i64, -20..20i64), 1..5),
        ) {
            let indices = Indices::default();
            let values: Vec<_> = variables.iter().map(|(extent, value, _)| value % extent).collect();
            let (mut index, mut number) = (indices.constant(0), 0);
            for ((extent, _, factor), value) in variables.iter().zip(&values) {
                index = index + indices.variable(*extent as usize).scaled(*factor);
                number += value * factor;
            }
            for (divisor, high, low, offset) in steps {
                let (quotient, remainder) = index.divide(divisor as usize);
                index = (quotient.scaled(high) + remainder.scaled(low)).offset(offset).recombined();
                number = number.div_euclid(divisor) * high + number.rem_euclid(divisor) * low + offset;
                prop_assert_eq!(evaluate(index, &values), number);
                prop_assert!((index.range().0..=index.range().1).contains(&number));
                let (confined, test) = index.confine(divisor as usize);
                let holds = test.is_none_or(|test| (0..test.limit).contains(&evaluate(test.index, &values)));
                prop_assert_eq!(holds, (0..divisor).contains(&number));
                prop_assert!((0..divisor).contains(&evaluate(confined, &values)));
                prop_assert!(!holds || evaluate(confined, &values) == number);
            }
        }
    }

    #[test]
    fn neighbours_in_a_row_share_their_row() {
        let indices = Indices::default();
        let thread = indices.variable(1000);
        let (first, last) = ((thread * 4).divide(40), (thread * 4 + 3).divide(40));
        assert_eq!(first.0.id, last.0.id);
        assert_eq!((first.1 + 3).id, last.1.id);
        assert_eq!((first.0 * 40 + first.1).recombined().id, (thread * 4).id);
    }
}
