//! One element of any real type, with the operations that StableHLO defines on it.
//!
//! | Element | Registers |
//! |---|---|
//! | `Bool`, f32, f64 | one of that type |
//! | integers of up to 32 bits | a `U32`, sign- or zero-extended |
//! | 64-bit integers | two `U32`s, on every device |
//! | narrower floats | their bits in a `U32`; arithmetic is done in f32 and rounded back |

mod bytes;
mod compare;
mod convert;
mod float;
mod formats;
mod integer;
mod precision;
mod wide;

use rspirv::spirv::Op as Core;
use smallvec::SmallVec;

pub(super) use self::wide::Wide;
use super::code::{Node, Op, Type};
use super::{Builder, Value};
use crate::ir::{Binary, Element, ScalarOp, Unary};

#[derive(Clone, Copy)]
pub struct Scalar<'b> {
    element: Element,
    low: Value<'b>,
    high: Option<Value<'b>>,
    /// A narrow float's value as an `F32`, where that is cheaper than widening its bits. The next operation
    /// takes this, and bits that nothing reads are never computed.
    widened: Option<Value<'b>>,
}

impl Builder {
    /// An element from the bits that memory holds for it.
    pub fn constant(&self, element: Element, bits: u64) -> Scalar<'_> {
        let high = (element.bits() == 64).then(|| self.u32((bits >> 32) as u32));
        Scalar::from_stored(element, self.u32(bits as u32), high)
    }
}

impl<'b> Scalar<'b> {
    /// The operands must be ones that [`ScalarOp::result`] accepts.
    pub fn apply(op: ScalarOp, operands: &[Self]) -> Self {
        debug_assert!(
            op.result(&operands.iter().map(|operand| operand.element).collect::<Vec<_>>()).is_some()
        );
        let first = operands[0];
        match op {
            ScalarOp::Unary(op) => first.unary(op),
            ScalarOp::Binary(op) => first.binary(op, operands[1]),
            ScalarOp::Compare { comparison, total_order } => {
                Self::from_value(Element::Bool, compare::compare(comparison, total_order, first, operands[1]))
            }
            ScalarOp::Select => Self::select(first.low, operands[1], operands[2]),
            ScalarOp::Fma => float::fma(first, operands[1], operands[2]),
            ScalarOp::Convert(to) => first.convert(to),
            ScalarOp::Bitcast(to) => first.bitcast(to),
            ScalarOp::ReducePrecision { exponent_bits, mantissa_bits } => {
                precision::reduce_precision(first, exponent_bits, mantissa_bits)
            }
        }
    }

    /// For an element that takes one register, which must hold it as the table above says.
    pub fn from_value(element: Element, value: Value<'b>) -> Self {
        Self::from_registers(element, value, None)
    }

    /// The register of an element that takes one.
    pub fn value(self) -> Value<'b> {
        debug_assert!(self.high.is_none());
        self.low
    }

    pub fn element(self) -> Element {
        self.element
    }

    pub fn unary(self, op: Unary) -> Self {
        match self.element {
            Element::Bool => self.with(!self.low),
            Element::Float(_) => float::unary(op, self),
            _ if self.high.is_some() => {
                Self::from_wide(self.element, wide::unary(op, self.wide(), self.is_signed()))
            }
            _ => integer::unary(op, self),
        }
    }

    pub fn binary(self, op: Binary, other: Self) -> Self {
        debug_assert_eq!(self.element, other.element);
        match (self.element, op) {
            (Element::Bool, Binary::Add | Binary::Max | Binary::Or) => self.with(self.low | other.low),
            (Element::Bool, Binary::Xor) => self.with(self.low ^ other.low),
            (Element::Bool, _) => self.with(self.low & other.low),
            (Element::Float(_), _) => float::binary(op, self, other),
            (_, Binary::Power) => integer::power(self, other),
            _ if self.high.is_some() => {
                Self::from_wide(self.element, wide::binary(op, self.wide(), other.wide(), self.is_signed()))
            }
            _ => integer::binary(op, self, other),
        }
    }

    pub fn convert(self, to: Element) -> Self {
        convert::convert(self, to)
    }

    pub fn select(condition: Value<'b>, yes: Self, no: Self) -> Self {
        debug_assert_eq!(yes.element, no.element);
        let high = yes.high.zip(no.high).map(|(yes, no)| condition.select(yes, no));
        let is_widened = |it: Self| it.widened.is_some() || it.low.as_constant().is_some();
        let widened = (yes.widened.or(no.widened).is_some() && is_widened(yes) && is_widened(no))
            .then(|| condition.select(yes.real(), no.real()));
        Self { element: yes.element, low: condition.select(yes.low, no.low), high, widened }
    }

    /// An integer clamped to `0..=max`.
    pub fn clamp_index(self, max: impl super::Operand<'b>) -> Value<'b> {
        let Some(high) = self.high else {
            return if self.is_signed() { self.low.signed_max(0).min(max) } else { self.low.min(max) };
        };
        let clamped = high.equal(0).select(self.low.min(max), max);
        if self.is_signed() { high.signed_ge(0).select(clamped, 0) } else { clamped }
    }

    /// The value that a lane of the subgroup holds.
    pub fn shuffle(self, lane: Value<'b>) -> Self {
        self.exchange(Core::GroupNonUniformShuffle, lane)
    }

    pub fn shuffle_xor(self, mask: u32) -> Self {
        self.exchange(Core::GroupNonUniformShuffleXor, self.low.builder.u32(mask))
    }

    pub(super) fn from_registers(element: Element, low: Value<'b>, high: Option<Value<'b>>) -> Self {
        debug_assert_eq!(low.kind, register_type(element), "{element}");
        debug_assert_eq!(high.is_some(), element.is_integer() && element.bits() == 64, "{element}");
        Self { element, low, high, widened: None }
    }

    pub(super) fn registers(self) -> (Value<'b>, Option<Value<'b>>) {
        (self.low, self.high)
    }

    /// From the words that hold it in memory. Bits above the element's own are ignored.
    pub(super) fn from_stored(element: Element, low: Value<'b>, high: Option<Value<'b>>) -> Self {
        let spare = 32u32.saturating_sub(element.bits());
        let value = match (element, high) {
            (Element::F64, Some(high)) => Value::words_to_f64(low, high),
            (_, Some(_)) => return Self::from_registers(element, low, high),
            (Element::Bool, _) => (low & 0xff).not_equal(0),
            (Element::F32, _) => low.bits_to_f32(),
            (Element::Signed(_), _) => (low << spare).signed_shift_right(spare),
            _ => low & (u32::MAX >> spare),
        };
        Self::from_value(element, value)
    }

    /// The words that hold it in memory, with zeros above the element's bits.
    pub(super) fn to_stored(self) -> (Value<'b>, Option<Value<'b>>) {
        match self.element {
            Element::Bool => (self.low.to_u32(), None),
            Element::F64 => {
                let (low, high) = self.low.to_words();
                (low, Some(high))
            }
            Element::Signed(_) => (self.low & self.element.truncate(u64::MAX) as u32, self.high),
            _ => (self.low.to_bits(), self.high),
        }
    }

    /// The words that hold four neighbours in memory.
    pub(super) fn pack(values: [Self; 4]) -> SmallVec<[Value<'b>; 8]> {
        let mut words = SmallVec::<[Value<'b>; 8]>::new();
        for (index, value) in values.into_iter().enumerate() {
            let ((low, high), shift) = (value.to_stored(), index * value.element.device_bits() % 32);
            match words.last_mut() {
                Some(word) if shift != 0 => *word = *word | (low << shift as u32),
                _ => words.extend([low].into_iter().chain(high)),
            }
        }
        words
    }

    fn bitcast(self, to: Element) -> Self {
        let (low, high) = self.to_stored();
        Self::from_stored(to, low, high)
    }

    /// A constant of the same type, from its bits.
    fn like(self, bits: u64) -> Self {
        self.low.builder.constant(self.element, bits)
    }

    fn with(self, value: Value<'b>) -> Self {
        Self::from_value(self.element, value)
    }

    fn is_signed(self) -> bool {
        matches!(self.element, Element::Signed(_))
    }

    /// An integer, extended to 64 bits.
    fn wide(self) -> Wide<'b> {
        let extension = || if self.is_signed() { self.low.signed_shift_right(31) } else { self.low.like(0) };
        Wide { low: self.low, high: self.high.unwrap_or_else(extension) }
    }

    /// Keeps as many low bits as the integer type has.
    fn from_wide(element: Element, wide: Wide<'b>) -> Self {
        Self::from_stored(element, wide.low, (element.bits() == 64).then_some(wide.high))
    }

    fn exchange(self, op: Core, lane: Value<'b>) -> Self {
        let word =
            |word: Value<'b>| word.builder.pure(Node::new(Op::Subgroup(op), word.kind, &[word.id, lane.id]));
        match self.low.kind {
            // Drivers are best tested on 32-bit shuffles.
            Type::Bool | Type::F64 => {
                let (low, high) = self.to_stored();
                Self::from_stored(self.element, word(low), high.map(word))
            }
            _ => Self::from_registers(self.element, word(self.low), self.high.map(word)),
        }
    }
}

fn register_type(element: Element) -> Type {
    match element {
        Element::Bool => Type::Bool,
        Element::F32 => Type::F32,
        Element::F64 => Type::F64,
        _ => Type::U32,
    }
}
