//! Comparisons of elements of any type.

use super::Scalar;
use crate::ir::{Comparison, Element};
use crate::spirv::Value;

pub fn compare<'b>(comparison: Comparison, total_order: bool, a: Scalar<'b>, b: Scalar<'b>) -> Value<'b> {
    let [a, b] = [a, b].map(|x| if total_order && x.element.is_float() { rank(x) } else { x });
    match comparison {
        Comparison::Eq => equal(a, b),
        Comparison::Ne if a.element.is_float() => a.real().not_equal(b.real()),
        Comparison::Ne => !equal(a, b),
        Comparison::Lt => less(a, b),
        Comparison::Gt => less(b, a),
        Comparison::Le => less_or_equal(a, b),
        Comparison::Ge => less_or_equal(b, a),
    }
}

pub fn equal<'b>(a: Scalar<'b>, b: Scalar<'b>) -> Value<'b> {
    match a.high.zip(b.high) {
        Some((a_high, b_high)) => a.low.equal(b.low) & a_high.equal(b_high),
        None if a.element.is_float() => a.real().equal(b.real()),
        None => a.low.equal(b.low),
    }
}

pub fn less<'b>(a: Scalar<'b>, b: Scalar<'b>) -> Value<'b> {
    match a.element {
        Element::Bool => !a.low & b.low,
        Element::Float(_) => a.real().lt(b.real()),
        _ if a.high.is_some() => a.wide().less(b.wide(), a.is_signed()),
        Element::Signed(_) => a.low.signed_lt(b.low),
        _ => a.low.lt(b.low),
    }
}

fn less_or_equal<'b>(a: Scalar<'b>, b: Scalar<'b>) -> Value<'b> {
    if a.element.is_float() { a.real().le(b.real()) } else { !less(b, a) }
}

/// A signed integer that has the float's place in the total order.
fn rank(x: Scalar<'_>) -> Scalar<'_> {
    let real = x.real();
    let flip = real.top_word().signed_shift_right(31);
    let top = real.top_word() ^ (flip >> 1);
    if x.element == Element::F64 {
        Scalar::from_registers(Element::I64, real.to_words().0 ^ flip, Some(top))
    } else {
        Scalar::from_value(Element::I32, top)
    }
}
