//! Parses tensor constants: a splat, nested lists, a hexadecimal string, or the name of a resource.

use std::collections::HashMap;
use std::sync::Arc;

use super::Parser;
use super::scanner::hexadecimal_byte;
use crate::error::Result;
use crate::ir::{Element, Literal, TensorType};
use crate::stablehlo::attribute::Attribute;
use crate::stablehlo::dense::Dense;
use crate::stablehlo::syntax::Type;

impl Parser<'_> {
    /// What follows `dense`. The elements come before their type, so they are passed over at first.
    pub(super) fn dense(&mut self) -> Result<Attribute> {
        self.scanner.expect("<")?;
        let start = self.scanner.position();
        self.scanner.skip_past(">")?;
        let Some(ty) = self.constant_type()? else { return Ok(Attribute::Ignored) };
        let dense = self.revisit(start, |parser| {
            let (first, mut data) = (parser.scanner.peek(), Vec::new());
            match first {
                Some(b'"') => data = parser.hexadecimal()?,
                Some(b'>') => {}
                Some(b'[') => parser.rows(&ty, 0, &mut data)?,
                _ => parser.element(ty.element, &mut data)?,
            }
            parser.scanner.expect(">")?;
            Ok(if first == Some(b'"') {
                Dense::from_raw(ty, data.into())
            } else {
                Dense::new(ty, Literal::new(data))
            })
        })?;
        self.constant(dense, start)
    }

    /// What follows `dense_resource`.
    pub(super) fn dense_resource(&mut self) -> Result<Attribute> {
        self.scanner.expect("<")?;
        let start = self.scanner.position();
        let name = self.scanner.name()?;
        self.scanner.expect(">")?;
        let Some(ty) = self.constant_type()? else { return Ok(Attribute::Ignored) };
        if self.embedded_resources.is_none() {
            self.embedded_resources = Some(self.resource_section()?);
        }
        let embedded = self.embedded_resources.as_ref().and_then(|blobs| blobs.get(&name).cloned());
        match embedded.or_else(|| (self.external_resources)(&name)) {
            Some(data) => self.constant(Dense::new(ty, data), start),
            None if name == "__elided__" => Err(self.scanner.invalid_at(
                start,
                "this constant's data was left out when the program was printed: print it in full, or pass bytecode",
            )),
            None => Err(self.scanner.invalid_at(start, format_args!("the resource `{name}` has no data"))),
        }
    }

    /// The stored bits of a number. A float in hexadecimal is its bits.
    pub(super) fn encode(&self, numeral: &str, element: Element, position: usize) -> Result<u64> {
        let (sign, magnitude) = numeral.strip_prefix('-').map_or((1, numeral), |rest| (-1, rest));
        let hexadecimal = magnitude.strip_prefix("0x").map(|digits| u64::from_str_radix(digits, 16).ok());
        let bits = match (element, hexadecimal) {
            (Element::Complex(_) | Element::Token, _) => None,
            (Element::Bool, _) if numeral == "true" || numeral == "false" => Some((numeral == "true").into()),
            (Element::Float(_), Some(bits)) => {
                bits.filter(|&bits| sign > 0 && element.truncate(bits) == bits)
            }
            (Element::Float(float), None) => numeral.parse().ok().map(|value| float.encode(value)),
            _ => hexadecimal.unwrap_or_else(|| magnitude.parse().ok()).and_then(|magnitude| {
                // A signless integer may be written with its top bit set.
                let value = sign * i128::from(magnitude);
                let lowest = if let Element::Unsigned(_) = element { 0 } else { -1 << (element.bits() - 1) };
                (lowest..1 << element.bits()).contains(&value).then(|| element.truncate(value as u64))
            }),
        };
        bits.ok_or_else(|| {
            self.scanner.invalid_at(position, format_args!("expected a value of type {element}"))
        })
    }

    /// The storage type of a quantized constant, and `None` for a type that the lowering will refuse.
    fn constant_type(&mut self) -> Result<Option<Arc<TensorType>>> {
        self.scanner.expect(":")?;
        Ok(if let Type::Tensor(ty) = self.ty()?.stored() { Some(ty) } else { None })
    }

    fn constant(&self, dense: Result<Dense>, position: usize) -> Result<Attribute> {
        dense.map(Attribute::Dense).map_err(|error| self.scanner.locate_at(position, error))
    }

    fn rows(&mut self, ty: &TensorType, axis: usize, data: &mut Vec<u8>) -> Result<()> {
        let Some(&size) = ty.dims.get(axis) else { return self.element(ty.element, data) };
        let start = self.scanner.position();
        let found = self.between("[", "]", |parser| parser.rows(ty, axis + 1, data))?.len();
        if found != size {
            let message =
                format_args!("this list has {found} items, but dimension {axis} of {ty} has {size}");
            return Err(self.scanner.invalid_at(start, message));
        }
        Ok(())
    }

    fn element(&mut self, element: Element, data: &mut Vec<u8>) -> Result<()> {
        if let Element::Complex(part) = element {
            for punctuation in ["(", ","] {
                self.scanner.expect(punctuation)?;
                self.element(Element::Float(part), data)?;
            }
            return self.scanner.expect(")");
        }
        let start = self.scanner.position();
        let numeral = self.scanner.numeral();
        data.extend(&self.encode(numeral, element, start)?.to_le_bytes()[..element.bytes()]);
        Ok(())
    }

    fn hexadecimal(&mut self) -> Result<Vec<u8>> {
        let start = self.scanner.position();
        let digits =
            self.scanner.raw_string()?.strip_prefix("0x").map(|digits| digits.as_bytes().as_chunks());
        let bytes = match digits {
            Some((pairs, [])) => pairs.iter().map(|&[high, low]| hexadecimal_byte(high, low)).collect(),
            _ => None,
        };
        bytes.ok_or_else(|| self.scanner.invalid_at(start, "expected `0x` and pairs of hexadecimal digits"))
    }

    /// `{-# dialect_resources: { builtin: { name: "0x..." } } #-}`, which ends a file.
    fn resource_section(&mut self) -> Result<HashMap<String, Literal>> {
        let mut blobs = HashMap::new();
        if let Some(start) = self.scanner.text().rfind("{-#") {
            self.revisit(start, |parser| parser.between("{-#", "#-}", |parser| parser.resource(&mut blobs)))?;
        }
        Ok(blobs)
    }

    fn resource(&mut self, blobs: &mut HashMap<String, Literal>) -> Result<()> {
        /// A blob begins with the alignment that it would like.
        const HEADER_BYTES: usize = 4;
        let name = self.scanner.name()?;
        self.scanner.expect(":")?;
        if self.scanner.eat("{") {
            self.nested(|parser| parser.until("}", |parser| parser.resource(blobs)))?;
        } else if self.scanner.sees("\"0x") {
            let blob = bytes::Bytes::from(self.hexadecimal()?);
            blobs.insert(name, Literal::new(blob.slice(blob.len().min(HEADER_BYTES)..)));
        } else {
            self.scanner.skip()?;
        }
        Ok(())
    }
}
