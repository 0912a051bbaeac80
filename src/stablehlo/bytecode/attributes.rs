//! Decodes the attributes of the builtin and VHLO dialects, locations among them.

use super::Reader;
use super::cursor::Cursor;
use super::tables::Dialect::{self, Builtin, Chlo, Shardy, Stablehlo, Vhlo};
use crate::error::{Result, error};
use crate::ir::{Element, Location, little_endian};
use crate::stablehlo::attribute::{Attribute, Attributes};
use crate::stablehlo::dense::Dense;
use crate::stablehlo::limits::{MAX_NESTING, NODE_BYTES};
use crate::stablehlo::syntax::Type;
use crate::stablehlo::text;

const NAMED_LOCATION: u64 = 14;

/// VHLO's enumerations: the attribute's code, StableHLO's name for it, and its cases in order.
const ENUMERATIONS: &[(u64, &str, &[&str])] = &[
    (3, "comparison_direction", &["EQ", "NE", "GE", "GT", "LE", "LT"]),
    (4, "comparison_type", &["NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"]),
    (7, "fft_type", &["FFT", "IFFT", "RFFT", "IRFFT"]),
    (11, "precision", &["DEFAULT", "HIGH", "HIGHEST"]),
    (12, "rng_algorithm", &["DEFAULT", "THREE_FRY", "PHILOX"]),
    (13, "rng_distribution", &["INVALID", "UNIFORM", "NORMAL"]),
    (16, "transpose", &["TRANSPOSE_INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"]),
];

/// Reads the number of a case.
pub fn enumeration(kind: &'static str, data: &mut Cursor<'_>) -> Result<Attribute> {
    let cases = ENUMERATIONS.iter().find(|(_, known, _)| *known == kind).map_or(&[][..], |(.., cases)| cases);
    Ok(Attribute::Enum { kind: kind.into(), case: (*data.entry(cases, kind)?).into() })
}

impl Reader<'_> {
    /// Reads an attribute's index and decodes the attribute.
    pub(super) fn attribute(&mut self, from: &mut Cursor<'_>) -> Result<Attribute> {
        let index = from.number()?;
        self.attribute_at(from, index)
    }

    pub(super) fn attribute_at(&mut self, from: &Cursor<'_>, index: u64) -> Result<Attribute> {
        let mut entry = *from.find(&self.tables.attributes, index, "attribute")?;
        self.meter.enter()?;
        let attribute = match self.constants.get(&index) {
            Some(known) => Attribute::Dense(known.clone()),
            None if entry.is_binary => self.decode_attribute(entry.dialect, entry.data)?,
            None if matches!(entry.dialect, Chlo | Shardy) => {
                self.meter.spend(entry.data.rest().len() * NODE_BYTES)?;
                text::read_attribute(&String::from_utf8_lossy(entry.data.terminated()?))?
            }
            None => Attribute::Ignored,
        };
        if let Attribute::Dense(dense) = &attribute {
            self.constants.entry(index).or_insert_with(|| dense.clone());
        }
        self.meter.leave();
        Ok(attribute)
    }

    fn decode_attribute(&mut self, dialect: Dialect, mut data: Cursor<'_>) -> Result<Attribute> {
        let data = &mut data;
        Ok(match (dialect, data.number()?) {
            (Builtin, 0) | (Vhlo, 1) => Attribute::List(data.list(|data| self.attribute(data))?),
            (Builtin, 1) | (Vhlo, 6) => {
                let entries = data.list(|data| Ok((self.name(data)?.into(), self.attribute(data)?)))?;
                Attribute::Dictionary(Attributes(entries))
            }
            (Builtin, 2 | 3) | (Vhlo, 14) => self.string(data)?,
            (Builtin, 4) => Attribute::Symbol(self.name(data)?),
            (Builtin, 6) | (Vhlo, 17) => Attribute::Type(self.ty(data)?),
            (Builtin, 7) => Attribute::Unit,
            (Builtin, 8 | 9) | (Vhlo, 8 | 9) => self.number(data)?,
            (Builtin, 18) | (Vhlo, 15) => match self.ty(data)? {
                Type::Tensor(ty) => {
                    Attribute::Dense(Dense::from_raw(ty, self.source.slice_ref(data.blob()?.rest()))?)
                }
                _ => Attribute::Ignored,
            },
            (Builtin, 16) => self.resource(data)?,
            (Builtin, 17) => self.array(data)?,
            (Stablehlo, code @ 18..=22) | (Vhlo, code @ 21..=25) => {
                self.mesh_attribute(dialect, code, data)?
            }
            (Stablehlo | Chlo, code) => self.unversioned_attribute(dialect, code, data)?,
            (Shardy, code) => Attribute::Shardy(self.shardy_attribute(code, data)?),
            (Vhlo, 2) => Attribute::Bool(data.number()? != 0),
            // A custom call's API version is an enumeration in VHLO and a number in StableHLO.
            (Vhlo, 5) => Attribute::Integer(Element::I32.integer(data.number()?) as i64, Element::I32),
            (Vhlo, code) => match ENUMERATIONS.iter().find(|(known, ..)| *known == code) {
                Some(&(_, kind, _)) => enumeration(kind, data)?,
                None => Attribute::Ignored,
            },
            _ => Attribute::Ignored,
        })
    }

    pub(super) fn string(&mut self, data: &mut Cursor<'_>) -> Result<Attribute> {
        let bytes = data.entry(&self.tables.strings, "string")?;
        self.meter.spend(bytes.len())?;
        Ok(Attribute::String(String::from_utf8_lossy(bytes).into_owned()))
    }

    fn resource(&mut self, data: &mut Cursor<'_>) -> Result<Attribute> {
        let Type::Tensor(ty) = self.ty(data)? else { return Ok(Attribute::Ignored) };
        let literal = data.entry(&self.resources, "resource")?.clone();
        let literal = literal
            .ok_or_else(|| error!(InvalidArgument, "the data of a {ty} was left out of the bytecode"))?;
        Dense::new(ty, literal).map(Attribute::Dense)
    }

    fn array(&mut self, data: &mut Cursor<'_>) -> Result<Attribute> {
        let (ty, _count, bytes) = (self.ty(data)?, data.number()?, data.blob()?.rest());
        let Type::Scalar(element @ (Element::Bool | Element::Signed(_) | Element::Unsigned(_))) = ty else {
            return Ok(Attribute::Ignored);
        };
        self.meter.spend(bytes.len() * size_of::<i64>())?;
        let values = bytes.chunks_exact(element.bytes()).map(|it| element.integer(little_endian(it)) as i64);
        Ok(Attribute::Array(values.collect(), element))
    }

    fn number(&mut self, data: &mut Cursor<'_>) -> Result<Attribute> {
        let Type::Scalar(element) = self.ty(data)? else { return Ok(Attribute::Ignored) };
        if matches!(element, Element::Complex(_) | Element::Token) {
            return Err(data.damaged("a number has the wrong type"));
        }
        Ok(Attribute::number(element, element.truncate(data.bits(element.bits())?)))
    }

    fn name(&mut self, from: &mut Cursor<'_>) -> Result<String> {
        match self.attribute(from)? {
            Attribute::String(name) => Ok(name),
            _ => Err(from.damaged("a name is not a string")),
        }
    }

    /// Reads a location's index, and notes its innermost file and line under that index.
    pub(super) fn location(&mut self, from: &mut Cursor<'_>, depth: usize) -> Result<usize> {
        let index = from.number()?;
        let mut entry = *from.find(&self.tables.attributes, index, "location")?;
        let index = index as usize;
        if self.locations[index].is_none() {
            self.locations[index] = Some(None);
            if entry.dialect == Builtin && entry.is_binary && depth < MAX_NESTING {
                self.locations[index] = Some(self.decode_location(&mut entry.data, depth)?);
            }
        }
        Ok(index)
    }

    /// Reads a location's index, and gives the name that the location is, if it is one.
    pub(super) fn location_name(&mut self, from: &mut Cursor<'_>) -> Result<Option<String>> {
        let mut entry = *from.entry(&self.tables.attributes, "location")?;
        let is_name = entry.dialect == Builtin && entry.is_binary && entry.data.number()? == NAMED_LOCATION;
        is_name.then(|| self.name(&mut entry.data)).transpose()
    }

    fn decode_location(&mut self, data: &mut Cursor<'_>, depth: usize) -> Result<Location> {
        const CALL_SITE: u64 = 10;
        const POINT: u64 = 11;
        const FUSED: u64 = 12;
        const FUSED_WITH_METADATA: u64 = 13;
        const RANGE: u64 = 22;
        let parts = match data.number()? {
            code @ (POINT | RANGE) => {
                let file = self.name(data)?;
                let has_line = code == POINT || data.number()? > 0;
                return Ok(Some(if has_line { format!("{file}:{}", data.number()?) } else { file }.into()));
            }
            CALL_SITE => 2,
            FUSED | FUSED_WITH_METADATA => data.number()?,
            NAMED_LOCATION => data.number().map(|_name| 1)?,
            _ => 0,
        };
        for _ in 0..parts {
            let part = self.location(data, depth + 1)?;
            if let Some(found @ Some(_)) = &self.locations[part] {
                return Ok(found.clone());
            }
        }
        Ok(None)
    }
}
