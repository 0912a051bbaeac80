//! Decodes Shardy's attributes into the text that MLIR would print for them.

use super::Reader;
use super::cursor::Cursor;
use crate::error::Result;
use crate::ir::Commas;
use crate::stablehlo::attribute::Attribute;
use crate::stablehlo::print::{Quoted, Word};

const MANUAL_AXES: u64 = 0;
const MESH_AXIS: u64 = 1;
const MESH: u64 = 2;
const SUB_AXIS: u64 = 3;
const AXIS: u64 = 4;
const DIMENSION: u64 = 5;
const SHARDING: u64 = 6;
const SHARDINGS: u64 = 7;
const UNREDUCED_SHARDING: u64 = 15;
const UNREDUCED_SHARDINGS: u64 = 16;

impl Reader<'_> {
    pub(super) fn shardy_attribute(&mut self, code: u64, data: &mut Cursor<'_>) -> Result<String> {
        let text = match code {
            MANUAL_AXES => format!("#sdy<manual_axes{{{}}}>", self.parts(data)?),
            MESH_AXIS => format!("{}={}", self.quoted_name(data)?, data.signed()?),
            MESH => match (self.parts(data)?, data.list(Cursor::signed)?) {
                (axes, ids) if ids.is_empty() => format!("#sdy.mesh<[{axes}]>"),
                (axes, ids) => format!("#sdy.mesh<[{axes}], device_ids=[{}]>", Commas(&ids)),
            },
            SUB_AXIS => format!(":({}){}", data.signed()?, data.signed()?),
            AXIS => match (self.quoted_name(data)?, data.flagged()?) {
                (name, (sub_axis, true)) => name + &part(self.attribute_at(data, sub_axis)?),
                (name, _) => name,
            },
            DIMENSION => match (self.parts(data)?, data.byte()? != 0) {
                (axes, true) => format!("{{{axes}}}"),
                (axes, false) if axes.is_empty() => "{?}".into(),
                (axes, false) => format!("{{{axes}, ?}}"),
            },
            SHARDING | UNREDUCED_SHARDING => {
                let mut text =
                    format!("#sdy.sharding<{}, [{}]", part(self.attribute(data)?), self.parts(data)?);
                for list in ["replicated", "unreduced"].iter().take(if code == SHARDING { 1 } else { 2 }) {
                    let axes = self.parts(data)?;
                    text.extend((!axes.is_empty()).then(|| format!(", {list}={{{axes}}}")));
                }
                text + ">"
            }
            SHARDINGS | UNREDUCED_SHARDINGS => format!("#sdy.sharding_per_value<[{}]>", self.parts(data)?),
            // The partitioner refuses it if it stands where a sharding should.
            _ => format!("#sdy<unread {code}>"),
        };
        self.meter.spend(text.len())?;
        Ok(text)
    }

    /// A list of attributes, with commas between them.
    fn parts(&mut self, data: &mut Cursor<'_>) -> Result<String> {
        Ok(data.list(|data| self.attribute(data).map(part))?.join(", "))
    }

    fn quoted_name(&self, data: &mut Cursor<'_>) -> Result<String> {
        Ok(Quoted(&String::from_utf8_lossy(data.entry(&self.tables.strings, "string")?)).to_string())
    }
}

/// An attribute as it is written inside another.
fn part(attribute: Attribute) -> String {
    match attribute {
        Attribute::Shardy(text) if text.starts_with("#sdy.mesh<") => text["#sdy.".len()..].into(),
        Attribute::Shardy(text) => text.strip_prefix("#sdy.sharding").unwrap_or(&text).into(),
        Attribute::String(name) => Quoted(&name).to_string(),
        Attribute::Symbol(name) => format!("@{}", Word(&name)),
        _ => "unit".into(),
    }
}
