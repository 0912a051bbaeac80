//! Decodes the types of the builtin, StableHLO, VHLO and quantization dialects.

use super::Reader;
use super::cursor::Cursor;
use super::tables::Dialect;
use crate::error::{Result, bail};
use crate::stablehlo::quantization::{Quantization, expressed_type, storage_type};
use crate::stablehlo::syntax::Type;
use crate::stablehlo::text;

// The types that have no parameters, by their codes.
#[rustfmt::skip]
const VHLO_WORDS: &[(u64, &str)] = &[
    (0, "i1"), (2, "bf16"), (3, "f16"), (4, "f32"), (5, "f64"), (6, "f8E4M3FN"), (7, "f8E5M2"), (9, "index"),
    (10, "i4"), (11, "i8"), (12, "i16"), (13, "i32"), (14, "i64"),
    (15, "ui4"), (16, "ui8"), (17, "ui16"), (18, "ui32"), (19, "ui64"), (26, "!shape.witness"),
    (27, "f8E4M3FNUZ"), (28, "f8E5M2FNUZ"), (29, "f8E4M3B11FNUZ"), (31, "i2"), (32, "ui2"), (33, "none"),
    (34, "tf32"), (35, "f8E4M3"), (36, "f8E3M4"), (37, "f4E2M1FN"), (38, "f6E2M3FN"), (39, "f6E3M2FN"),
    (40, "f8E8M0FNU"), (41, "!stablehlo.buffer"), (42, "!stablehlo.future"),
];
#[rustfmt::skip]
const BUILTIN_WORDS: &[(u64, &str)] = &[
    (1, "index"), (3, "bf16"), (4, "f16"), (5, "f32"), (6, "f64"), (7, "f80"), (8, "f128"), (12, "none"),
    (21, "tf32"), (22, "f8E5M2"), (23, "f8E4M3"), (24, "f8E4M3FN"), (25, "f8E5M2FNUZ"), (26, "f8E4M3FNUZ"),
    (27, "f8E4M3B11FNUZ"), (28, "f8E3M4"), (29, "f4E2M1FN"), (30, "f6E2M3FN"), (31, "f6E3M2FN"), (32, "f8E8M0FNU"),
];

impl Reader<'_> {
    /// Reads a type's index and decodes the type.
    pub(super) fn ty(&mut self, from: &mut Cursor<'_>) -> Result<Type> {
        let index = from.number()?;
        self.type_at(from, index)
    }

    pub(super) fn type_at(&mut self, from: &Cursor<'_>, index: u64) -> Result<Type> {
        let mut entry = *from.find(&self.tables.types, index, "type")?;
        self.meter.enter()?;
        self.meter.spend(entry.data.rest().len())?;
        let ty = match &self.tensor_types[index as usize] {
            Some(known) => known.clone(),
            None if entry.is_binary => self.decode_type(entry.dialect, entry.data)?,
            None => text::read_type(&String::from_utf8_lossy(entry.data.terminated()?))?,
        };
        if let Type::Tensor(_) | Type::Quantized(_) | Type::QuantizedScalar(_) = ty {
            self.tensor_types[index as usize] = Some(ty.clone());
        }
        self.meter.leave();
        Ok(ty)
    }

    pub(super) fn types(&mut self, from: &mut Cursor<'_>) -> Result<Vec<Type>> {
        from.list(|from| self.ty(from))
    }

    fn decode_type(&mut self, dialect: Dialect, mut data: Cursor<'_>) -> Result<Type> {
        use Dialect::{Builtin, Quant, Stablehlo, Vhlo};
        let data = &mut data;
        Ok(match (dialect, data.number()?) {
            (Builtin, 0) => {
                const UNSIGNED: u64 = 2;
                let packed = data.number()?;
                Type::named(&format!("{}{}", if packed & 3 == UNSIGNED { "ui" } else { "i" }, packed >> 2))
            }
            (Builtin, 2) | (Vhlo, 8) => Type::Function(self.types(data)?, self.types(data)?),
            (Builtin, 9) | (Vhlo, 1) => Type::complex(self.ty(data)?),
            (Builtin, code @ (13 | 14)) | (Vhlo, code @ (20 | 21)) => {
                if matches!(code, 14 | 21) {
                    let _encoding = data.number()?;
                }
                Type::tensor(&data.list(Cursor::signed)?, self.ty(data)?)?
            }
            (Builtin, 15) | (Vhlo, 23) => Type::Tuple(self.types(data)?),
            (Builtin, 18) | (Vhlo, 25) => Type::unranked(&self.ty(data)?),
            (Stablehlo, 0) | (Vhlo, 22) => Type::token(),
            (Quant, code @ (4 | 5)) | (Vhlo, code @ (24 | 30)) => {
                self.quantized_type(data, matches!(code, 5 | 30))?
            }
            (_, code) => {
                let words = match dialect {
                    Builtin => BUILTIN_WORDS,
                    Vhlo => VHLO_WORDS,
                    _ => &[],
                };
                let word = words.iter().find(|(known, _)| *known == code);
                word.map_or_else(
                    || Type::Other(format!("!unknown.code{code}").into()),
                    |(_, name)| Type::named(name),
                )
            }
        })
    }

    fn quantized_type(&mut self, data: &mut Cursor<'_>, is_per_axis: bool) -> Result<Type> {
        const IS_SIGNED: u64 = 1;
        let (flags, storage) = (data.number()?, self.ty(data)?);
        let storage = match storage {
            Type::Scalar(element) if element.is_integer() => {
                storage_type(element.bits(), flags & IS_SIGNED != 0)?
            }
            _ => bail!(Unimplemented, "a quantized type must be stored as an integer"),
        };
        let expressed = expressed_type(self.ty(data)?)?;
        let scale = |data: &mut Cursor<'_>| data.bits(64).map(f64::from_bits);
        let range = |data: &mut Cursor<'_>| -> Result<_> { Ok(data.signed()?..=data.signed()?) };
        let (axis, range, scales, zero_points) = if is_per_axis {
            (Some(data.number()? as usize), range(data)?, data.list(scale)?, data.list(Cursor::signed)?)
        } else {
            let (scale, zero_point) = (scale(data)?, data.signed()?);
            (None, range(data)?, vec![scale], vec![zero_point])
        };
        Quantization { storage, range, expressed, axis, scales, zero_points }.checked()
    }
}
