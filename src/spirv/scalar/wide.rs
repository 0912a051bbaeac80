//! 64-bit integers as pairs of words, since many devices have no others.

use std::ops::{Add, Mul, Neg, Sub};

use crate::ir::{Binary, Unary};
use crate::spirv::code::{Node, Op, Type};
use crate::spirv::{Builder, Value};

#[derive(Clone, Copy)]
pub struct Wide<'b> {
    pub low: Value<'b>,
    pub high: Value<'b>,
}

pub fn unary(op: Unary, x: Wide<'_>, signed: bool) -> Wide<'_> {
    match op {
        Unary::Abs => x.magnitude(signed),
        Unary::Negate => -x,
        Unary::Sign => {
            let high = if signed { x.high.signed_shift_right(31) } else { x.high.like(0) };
            Wide { low: high | (!x.is_zero()).to_u32(), high }
        }
        Unary::Not => Wide { low: !x.low, high: !x.high },
        Unary::CountLeadingZeros => Wide::from_word(x.leading_zeros()),
        Unary::CountOnes => Wide::from_word(x.low.count_ones() + x.high.count_ones()),
        _ => unreachable!("{op:?} does not take integers"),
    }
}

pub fn binary<'b>(op: Binary, a: Wide<'b>, b: Wide<'b>, signed: bool) -> Wide<'b> {
    let constant = |value| Wide::constant(a.low.builder, value);
    let shift_fits = || b.high.equal(0) & b.low.lt(64);
    match op {
        Binary::Add => a + b,
        Binary::Subtract => a - b,
        Binary::Multiply => a * b,
        Binary::Divide => Wide::select(b.is_zero(), constant(u64::MAX), a.quotient(b, signed)),
        Binary::Remainder => a - a.quotient(b, signed) * b,
        Binary::Max => Wide::select(a.less(b, signed), b, a),
        Binary::Min => Wide::select(a.less(b, signed), a, b),
        Binary::And => {
            Wide { low: super::integer::mask(a.low, b.low), high: super::integer::mask(a.high, b.high) }
        }
        Binary::Or => Wide { low: a.low | b.low, high: a.high | b.high },
        Binary::Xor => Wide { low: a.low ^ b.low, high: a.high ^ b.high },
        Binary::ShiftLeft => Wide::select(shift_fits(), a.shift_left(b.low), constant(0)),
        Binary::ShiftRightLogical => Wide::select(shift_fits(), a.shift_right(b.low, false), constant(0)),
        Binary::ShiftRightArithmetic => a.shift_right(shift_fits().select(b.low, 63), true),
        Binary::Power | Binary::Atan2 => unreachable!("{op:?} is not an instruction on integers"),
    }
}

impl<'b> Wide<'b> {
    pub fn constant(builder: &'b Builder, value: u64) -> Self {
        Self { low: builder.u32(value as u32), high: builder.u32((value >> 32) as u32) }
    }

    pub fn from_word(low: Value<'b>) -> Self {
        Self { low, high: low.like(0) }
    }

    pub fn product(a: Value<'b>, b: Value<'b>) -> Self {
        Self { low: a * b, high: a.multiply_high(b) }
    }

    pub fn select(condition: Value<'b>, yes: Self, no: Self) -> Self {
        Self { low: condition.select(yes.low, no.low), high: condition.select(yes.high, no.high) }
    }

    pub fn is_zero(self) -> Value<'b> {
        (self.low | self.high).equal(0)
    }

    pub fn less(self, other: Self, signed: bool) -> Value<'b> {
        let high_less = if signed { self.high.signed_lt(other.high) } else { self.high.lt(other.high) };
        high_less | (self.high.equal(other.high) & self.low.lt(other.low))
    }

    pub fn magnitude(self, signed: bool) -> Self {
        if signed { Self::select(self.high.is_negative(), -self, self) } else { self }
    }

    pub fn leading_zeros(self) -> Value<'b> {
        self.high.equal(0).select(self.low.leading_zeros() + 32, self.high.leading_zeros())
    }

    /// By the amount modulo 64.
    pub fn shift_left(self, amount: Value<'b>) -> Self {
        let within = amount & 31;
        let (low, high) = (self.low << within, (self.high << within) | (self.low >> 1 >> (within ^ 31)));
        Self::select((amount & 32).equal(0), Self { low, high }, Self { low: low.like(0), high: low })
    }

    /// By the amount modulo 64.
    pub fn shift_right(self, amount: Value<'b>, signed: bool) -> Self {
        let within = amount & 31;
        let low = (self.low >> within) | (self.high << 1 << (within ^ 31));
        let (high, fill) = if signed {
            (self.high.signed_shift_right(within), self.high.signed_shift_right(31))
        } else {
            (self.high >> within, low.like(0))
        };
        Self::select((amount & 32).equal(0), Self { low, high }, Self { low: high, high: fill })
    }

    /// Rounds towards zero, and takes a zero divisor as one.
    fn quotient(self, divisor: Self, signed: bool) -> Self {
        let safe = Self { low: divisor.low | divisor.is_zero().to_u32(), ..divisor };
        let quotient = self.magnitude(signed).unsigned_quotient(safe.magnitude(signed));
        if signed {
            Self::select((self.high ^ divisor.high).is_negative(), -quotient, quotient)
        } else {
            quotient
        }
    }

    fn unsigned_quotient(self, divisor: Self) -> Self {
        let builder = self.low.builder;
        if let Some((low, high)) = divisor.low.as_constant().zip(divisor.high.as_constant()) {
            let divisor = (u64::from(high) << 32) | u64::from(low);
            if divisor.is_power_of_two() {
                return self.shift_right(builder.u32(divisor.ilog2()), false);
            }
        }
        if builder.target().capabilities.int64 {
            let operands = [self, divisor].map(|wide| Value::vector(&[wide.low, wide.high]).id);
            let words = builder.pure(Node::new(Op::Divide64, Type::U32, &operands).with_lanes(2));
            return Self { low: words.component(0), high: words.component(1) };
        }
        // Long division: the dividend's bits leave at the top as the quotient's come in at the bottom.
        let (zero, one) = (builder.u32(0), builder.u32(1));
        let state = [self.low, self.high, zero, zero].map(|word| builder.register(word));
        builder.repeat(64, |_| {
            let [low, high, rest_low, rest_high] = state.map(|word| word.get());
            let (bits, rest) =
                (Self { low, high }.shift_left(one), Self { low: rest_low, high: rest_high }.shift_left(one));
            let rest = Self { low: rest.low | (high >> 31), ..rest };
            let fits = !rest.less(divisor, false);
            let rest = Self::select(fits, rest - divisor, rest);
            for (register, word) in
                state.into_iter().zip([bits.low | fits.to_u32(), bits.high, rest.low, rest.high])
            {
                register.set(word);
            }
        });
        Self { low: state[0].get(), high: state[1].get() }
    }
}

impl Add for Wide<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let low = self.low + other.low;
        Self { low, high: self.high + other.high + low.lt(self.low).to_u32() }
    }
}

impl Sub for Wide<'_> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { low: self.low - other.low, high: self.high - other.high - self.low.lt(other.low).to_u32() }
    }
}

impl Mul for Wide<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let Self { low, high } = Self::product(self.low, other.low);
        Self { low, high: high + self.low * other.high + self.high * other.low }
    }
}

impl Neg for Wide<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        Self::constant(self.low.builder, 0) - self
    }
}
