//! Parses `!quant.uniform` types.

use super::Parser;
use crate::error::{Result, error};
use crate::ir::Element;
use crate::stablehlo::quantization::{Quantization, expressed_type, storage_type, whole_range};
use crate::stablehlo::syntax::Type;

impl Parser<'_> {
    /// What follows the name: `<i8:f32, 0.5:3>`, or `<u4<1:15>:f16:0, {0.5:8, 0.25:8}>`.
    pub(super) fn uniform_quantized_type(&mut self) -> Result<Type> {
        let start = self.scanner.position();
        self.scanner.expect("<")?;
        let storage = self.storage_type()?;
        let mut range = whole_range(storage);
        if self.scanner.eat("<") {
            let lowest = self.scanner.integer()?;
            self.scanner.expect(":")?;
            range = lowest..=self.scanner.integer()?;
            self.scanner.expect(">")?;
        }
        self.scanner.expect(":")?;
        let expressed = expressed_type(self.ty()?).map_err(|error| self.scanner.locate_at(start, error))?;
        let axis = if self.scanner.eat(":") { Some(self.quantized_axis()?) } else { None };
        self.scanner.expect(",")?;
        let parameters = match axis {
            Some(_) => self.between("{", "}", Self::scale_and_zero_point)?,
            None => vec![self.scale_and_zero_point()?],
        };
        self.scanner.expect(">")?;
        let (scales, zero_points) = parameters.into_iter().unzip();
        let quantization = Quantization { storage, range, expressed, axis, scales, zero_points };
        quantization.checked().map_err(|error| self.scanner.locate_at(start, error))
    }

    fn storage_type(&mut self) -> Result<Element> {
        let (start, word) = (self.scanner.position(), self.scanner.word()?);
        let bits = ["i", "si", "u", "ui"].iter().find_map(|prefix| word.strip_prefix(prefix)?.parse().ok());
        bits.ok_or_else(|| error!(Unimplemented, "a quantized type must be stored as an integer"))
            .and_then(|bits| storage_type(bits, !word.starts_with('u')))
            .map_err(|error| self.scanner.locate_at(start, error))
    }

    fn quantized_axis(&mut self) -> Result<usize> {
        if self.scanner.sees("{") {
            let message = "quantization by blocks is not supported: StableHLO has it per tensor and per axis";
            return Err(self.scanner.locate(error!(Unimplemented, "{message}")));
        }
        let (start, axis) = (self.scanner.position(), self.scanner.integer()?);
        usize::try_from(axis)
            .map_err(|_| self.scanner.invalid_at(start, "a quantized dimension cannot be negative"))
    }

    fn scale_and_zero_point(&mut self) -> Result<(f64, i64)> {
        let (start, numeral) = (self.scanner.position(), self.scanner.numeral());
        let scale = f64::from_bits(self.encode(numeral, Element::F64, start)?);
        Ok((scale, if self.scanner.eat(":") { self.scanner.integer()? } else { 0 }))
    }
}
