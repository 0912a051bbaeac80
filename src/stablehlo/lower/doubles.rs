//! Values on their way from and to memory, where `f64` stays `f64` even when it is computed as `f32`.
//!
//! A device that needs this cannot convert between the two, so it is done on the bits.

use super::Lowering;
use super::value::{Value, stored_type};
use crate::error::Result;
use crate::ir::{Element, Float, Tensor, TensorType, Unary};

/// How much larger the bias of an `f64`'s exponent is, and how many more bits its fraction has.
const EXTRA_BIAS: f64 = 896.0;
const EXTRA_BITS: f64 = 29.0;
const F32_INFINITY: f64 = 0x7F80_0000 as f64;

pub fn narrowed(ty: &TensorType) -> TensorType {
    let element = match ty.element {
        Element::F64 => Element::F32,
        Element::Complex(_) => Element::Complex(Float::F32),
        other => other,
    };
    TensorType::new(element, &ty.dims)
}

impl<'b> Lowering<'b> {
    pub(super) fn narrows(&self, element: Element) -> bool {
        self.f64_as_f32 && matches!(element, Element::F64 | Element::Complex(Float::F64))
    }

    /// A value that lies in memory as `ty`. `read` gives its bytes as a real tensor of the type asked for.
    pub(super) fn load(
        &self,
        ty: &TensorType,
        read: impl FnOnce(TensorType) -> Result<Tensor<'b>>,
    ) -> Result<Value<'b>> {
        let stored = match self.narrows(ty.element) {
            true => from_bits(read(TensorType { element: Element::U64, ..stored_type(ty) })?)?,
            false => read(stored_type(ty))?,
        };
        Value::from_stored(stored, ty)
    }

    /// A real tensor with the bytes of a value whose elements were declared so.
    pub(super) fn store(&self, value: &Value<'b>, element: Element) -> Result<Tensor<'b>> {
        let stored = value.to_stored(self.builder)?;
        if self.narrows(element) { to_bits(stored) } else { Ok(stored) }
    }
}

/// The `f32` nearest to the `f64` that has these bits, with ties to even.
pub fn from_bits(bits: Tensor<'_>) -> Result<Tensor<'_>> {
    if let Some(known) = bits.as_splat() {
        return bits.builder().full(Element::F32, &bits.dims(), f64::from_bits(known));
    }
    let (unit, magnitude) = (2f64.powi(52), bits << 1.0 >> 1.0);
    let exponent = magnitude >> 52.0;
    // A subnormal result has its leading one written out, and is shifted further.
    let subnormal = (magnitude << 12.0 >> 12.0) | unit;
    let unrounded = exponent.gt(EXTRA_BIAS).select(magnitude - EXTRA_BIAS * unit, subnormal);
    let shift = (EXTRA_BIAS + EXTRA_BITS + 1.0 - exponent.min(EXTRA_BIAS + 1.0)).min(63.0);
    let half = 1.0 << (shift - 1.0);
    let rounded = ((unrounded + (half - 1.0) + (unrounded >> shift & 1.0)) >> shift).min(F32_INFINITY);
    let single = rounded.replace_where(magnitude.gt(2047.0 * unit), f64::from(f32::NAN.to_bits()));
    (single | bits >> 63.0 << 31.0).convert(Element::U32).bitcast(Element::F32)
}

/// The bits of the `f64` that equals this `f32`.
pub fn to_bits(single: Tensor<'_>) -> Result<Tensor<'_>> {
    let bits = single.bitcast(Element::U32)?;
    let magnitude = bits << 1.0 >> 1.0;
    // A subnormal number's leading one moves up to the exponent's lowest bit.
    let shift = magnitude.unary(Unary::CountLeadingZeros).max(8.0) - 8.0;
    let bias = (EXTRA_BIAS - shift).replace_where(magnitude.ge(F32_INFINITY), 2.0 * EXTRA_BIAS);
    let [sign, fields, bias] =
        [bits >> 31.0, magnitude << shift, bias].map(|part| part.convert(Element::U64));
    Ok(((fields << EXTRA_BITS) + (bias << 52.0)).replace_where(magnitude.equal(0.0), 0.0) | sign << 63.0)
}
