//! CHLO's functions that work on an element's bits.

use crate::error::{Result, bail, ensure};
use crate::ir::{Element, Specials, Tensor};

/// The upper half of the double-width product.
pub fn multiply_high<'b>(a: Tensor<'b>, b: Tensor<'b>) -> Result<Tensor<'b>> {
    let element = a.element();
    ensure!(element.is_integer(), InvalidArgument, "expected integers, got {}", a.ty());
    if element.bits() < 64 {
        let wide = if element.bits() < 32 { Element::U32 } else { Element::U64 };
        return Ok(((a.convert(wide) * b.convert(wide)) >> f64::from(element.bits())).convert(element));
    }
    let low = |x: Tensor<'b>| x & f64::from(u32::MAX);
    let first = (a >> 32.0) * low(b) + ((low(a) * low(b)) >> 32.0);
    let second = low(a) * (b >> 32.0) + low(first);
    let unsigned = (a >> 32.0) * (b >> 32.0) + (first >> 32.0) + (second >> 32.0);
    // A negative factor was read as 2^64 too large.
    Ok(unsigned - b.replace_where(a.ge(0.0), 0.0) - a.replace_where(b.ge(0.0), 0.0))
}

/// Works on the bits, since a device may compare denormals as zeros.
pub fn next_after<'b>(from: Tensor<'b>, towards: Tensor<'b>) -> Result<Tensor<'b>> {
    let element = from.element();
    let Element::Float(format) = element else {
        bail!(InvalidArgument, "expected floats, got {}", from.ty())
    };
    let (format, a, b) = (format.layout(), from.bits(), towards.bits());
    let sign_bit = from.builder().scalar_bits(a.element(), format.sign_bit());
    let (size, goal) = (a & !sign_bit, b & !sign_bit);
    let inwards = (a & sign_bit).not_equal(b & sign_bit) | size.gt(goal);
    let mut next = inwards
        .select(a - 1.0, a + 1.0)
        .replace_where(size.equal(0.0), b & sign_bit | 1.0)
        .replace_where(a.equal(b) | (size | goal).equal(0.0), b);
    if format.specials == Specials::NanNegativeZero {
        next = next.replace_where(next.equal(sign_bit), 0.0);
    }
    let nan = from.builder().scalar_bits(a.element(), format.nan());
    Ok(next.replace_where(from.is_nan() | towards.is_nan(), nan).reinterpret(element))
}
