//! Decodes replica groups that are given as axes of a mesh, which VHLO and StableHLO encode differently.

use super::Reader;
use super::cursor::Cursor;
use super::tables::Dialect::{self, Stablehlo, Vhlo};
use crate::error::Result;
use crate::stablehlo::attribute::{Attribute, Attributes};

impl Reader<'_> {
    pub(super) fn mesh_attribute(
        &mut self,
        dialect: Dialect,
        code: u64,
        data: &mut Cursor<'_>,
    ) -> Result<Attribute> {
        let mut fields = Attributes::default();
        let kind = match (dialect, code) {
            (Vhlo, 21) | (Stablehlo, 19) => {
                return Ok(Attribute::integer_list([data.signed()?, data.signed()?]));
            }
            (Vhlo, 22) | (Stablehlo, 20) => {
                fields.push("name", self.axis_name(dialect, data)?);
                let is_a_part = if dialect == Vhlo { data.number()? != 0 } else { data.byte()? != 0 };
                if is_a_part {
                    fields.push("sub_axis_info", self.attribute(data)?);
                }
                "axis_ref"
            }
            (Vhlo, 23) | (Stablehlo, 18) => {
                fields.push("mesh", self.attribute(data)?);
                let axes = match dialect {
                    Vhlo => self.attribute(data)?,
                    _ => Attribute::List(data.list(|data| self.attribute(data))?),
                };
                fields.push("axes", axes);
                "replica_group_mesh_axes"
            }
            (Vhlo, 24) | (Stablehlo, 21) => {
                fields.push("name", self.axis_name(dialect, data)?);
                fields.push("size", Attribute::integer(data.signed()?));
                "mesh_axis"
            }
            _ => {
                fields.push("axes", self.attribute(data)?);
                let ids = match dialect {
                    Vhlo => data.flagged().map(|(index, is_there)| is_there.then_some(index))?,
                    _ => (data.byte()? != 0).then(|| data.number()).transpose()?,
                };
                if let Some(index) = ids {
                    fields.push("device_ids", self.attribute_at(data, index)?);
                }
                "mesh"
            }
        };
        Ok(Attribute::Record { kind: kind.into(), fields })
    }

    fn axis_name(&mut self, dialect: Dialect, data: &mut Cursor<'_>) -> Result<Attribute> {
        if dialect == Vhlo { self.attribute(data) } else { self.string(data) }
    }
}
