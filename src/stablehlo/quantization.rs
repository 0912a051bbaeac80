//! `!quant.uniform` types: a stored integer `q` stands for `(q - zero_point) * scale`.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::syntax::Type;
use crate::error::{Result, bail, ensure};
use crate::ir::{Element, Float, Shape, TensorType, UNKNOWN_SIZE};

#[derive(Debug, PartialEq)]
pub struct Quantization {
    pub storage: Element,
    /// What quantizing clamps to.
    pub range: RangeInclusive<i64>,
    pub expressed: Float,
    /// Each slice along this axis has its own scale and zero point. Without it there is one of each.
    pub axis: Option<usize>,
    pub scales: Vec<f64>,
    pub zero_points: Vec<i64>,
}

/// A tensor of quantized elements.
#[derive(Clone, Debug, PartialEq)]
pub struct QuantizedType {
    pub stored: Arc<TensorType>,
    pub quantization: Arc<Quantization>,
}

/// The storage type of this width.
pub fn storage_type(bits: u32, is_signed: bool) -> Result<Element> {
    ensure!(
        matches!(bits, 2 | 4 | 8 | 16 | 32),
        Unimplemented,
        "a quantized type must be stored in 2, 4, 8, 16 or 32 bits, not {bits}"
    );
    Ok(if is_signed { Element::Signed(bits as u8) } else { Element::Unsigned(bits as u8) })
}

pub fn expressed_type(ty: Type) -> Result<Float> {
    match ty {
        Type::Scalar(Element::Float(format)) => Ok(format),
        _ => bail!(InvalidArgument, "a quantized type must express a float, not {:.100}", ty.to_string()),
    }
}

/// Every value of a storage type.
pub fn whole_range(storage: Element) -> RangeInclusive<i64> {
    let count = 1 << storage.bits();
    if let Element::Signed(_) = storage { -count / 2..=count / 2 - 1 } else { 0..=count - 1 }
}

impl Quantization {
    /// The element type, if its numbers keep the specification's rules.
    pub fn checked(self) -> Result<Type> {
        let (whole, (lowest, highest)) = (whole_range(self.storage), self.range.clone().into_inner());
        ensure!(
            lowest < highest && whole.contains(&lowest) && whole.contains(&highest),
            InvalidArgument,
            "a quantized type's range {lowest}:{highest} must rise, and fit in {}",
            self.storage
        );
        ensure!(
            self.scales.len() == self.zero_points.len(),
            InvalidArgument,
            "a quantized type has {} scales but {} zero points",
            self.scales.len(),
            self.zero_points.len()
        );
        for (&scale, rounded) in self.scales.iter().zip(self.rounded_scales()) {
            ensure!(
                scale.is_finite() && scale > 0.0 && rounded.is_finite() && rounded > 0.0,
                InvalidArgument,
                "a quantized type's scale must be positive and finite in {}, and {scale:e} is not",
                self.expressed.layout().name
            );
        }
        // The specification holds it to the narrower range, but MLIR's tools do not.
        if let Some(outside) = self.zero_points.iter().find(|zero_point| !whole.contains(zero_point)) {
            bail!(
                InvalidArgument,
                "a quantized type's zero point {outside} does not fit in {}",
                self.storage
            );
        }
        Ok(Type::QuantizedScalar(Arc::new(self)))
    }

    /// The scales as the expressed type holds them.
    pub fn rounded_scales(&self) -> impl Iterator<Item = f64> {
        self.scales.iter().map(|&scale| self.expressed.decode(self.expressed.encode(scale)))
    }
}

impl QuantizedType {
    pub fn new(dims: Vec<usize>, quantization: Arc<Quantization>) -> Result<Self> {
        if let Some(axis) = quantization.axis {
            let count = quantization.scales.len();
            let Some(&size) = dims.get(axis) else {
                bail!(
                    InvalidArgument,
                    "a tensor of rank {} cannot be quantized along dimension {axis}",
                    dims.len()
                )
            };
            ensure!(size != UNKNOWN_SIZE, Unimplemented, "the quantized dimension {axis} needs a known size");
            ensure!(
                size == count,
                InvalidArgument,
                "the quantized dimension {axis} has size {size}, but there are {count} scales"
            );
        }
        Ok(Self { stored: Arc::new(TensorType { element: quantization.storage, dims }), quantization })
    }

    /// The tensor of floats that it stands for.
    pub fn expressed(&self) -> TensorType {
        TensorType::new(Element::Float(self.quantization.expressed), &self.stored.dims)
    }
}

impl fmt::Display for Quantization {
    /// As MLIR writes it, with enough digits to read each scale back exactly.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if let Element::Signed(_) = self.storage { 'i' } else { 'u' };
        write!(f, "!quant.uniform<{sign}{}", self.storage.bits())?;
        if self.range != whole_range(self.storage) {
            write!(f, "<{}:{}>", self.range.start(), self.range.end())?;
        }
        write!(f, ":{}", self.expressed.layout().name)?;
        match self.axis {
            Some(axis) => write!(f, ":{axis}, {{")?,
            None => f.write_str(", ")?,
        }
        for (index, (scale, zero_point)) in self.scales.iter().zip(&self.zero_points).enumerate() {
            // MLIR takes a number for a float only if it has a point.
            let digits = format!("{scale:?}");
            let digits = if digits.contains('.') { digits } else { digits.replace('e', ".0e") };
            write!(f, "{}{digits}:{zero_point}", if index == 0 { "" } else { ", " })?;
        }
        f.write_str(if self.axis.is_some() { "}>" } else { ">" })
    }
}

impl fmt::Display for QuantizedType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tensor<{}{}>", Shape(&self.stored.dims), self.quantization)
    }
}
