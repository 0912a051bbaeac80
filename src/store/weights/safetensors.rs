//! The tensors of one safetensors file.

use std::fmt::Display;
use std::path::Path;

use bytes::Bytes;
use safetensors::tensor::TensorInfo;
use safetensors::{Dtype, SafeTensors};

use super::Tensors;
use crate::error::{Result, error};
use crate::ir::{Element, Float, Literal, TensorType};
use crate::store::files;

pub(super) fn read(path: &Path, file: &Bytes) -> Result<Tensors> {
    let damaged = |cause: &dyn Display| {
        error!(InvalidArgument, "{} is truncated, damaged or not a safetensors file: {cause}", path.display())
    };
    let (header_size, metadata) = SafeTensors::read_metadata(file).map_err(|cause| damaged(&cause))?;
    let data = file.slice(size_of::<u64>() + header_size..);
    let entry = |(name, info): (String, &TensorInfo)| {
        let (start, end) = info.data_offsets;
        let content = files::slice(&data, start as u64, end.wrapping_sub(start) as u64);
        let content = Literal::new(content.ok_or_else(|| damaged(&format!("{name} lies past its end")))?);
        let element =
            element(info.dtype).ok_or_else(|| format!("{:?} elements are not whole bytes", info.dtype));
        Ok((name, element.map(|element| (TensorType::new(element, &info.shape), content))))
    };
    metadata.tensors().into_iter().map(entry).collect()
}

/// The types whose elements are whole bytes.
const DTYPES: [(Dtype, Element); 19] = [
    (Dtype::BOOL, Element::Bool),
    (Dtype::I8, Element::Signed(8)),
    (Dtype::I16, Element::Signed(16)),
    (Dtype::I32, Element::Signed(32)),
    (Dtype::I64, Element::Signed(64)),
    (Dtype::U8, Element::Unsigned(8)),
    (Dtype::U16, Element::Unsigned(16)),
    (Dtype::U32, Element::Unsigned(32)),
    (Dtype::U64, Element::Unsigned(64)),
    (Dtype::F8_E4M3, Element::Float(Float::F8E4M3FN)),
    (Dtype::F8_E4M3FNUZ, Element::Float(Float::F8E4M3FNUZ)),
    (Dtype::F8_E5M2, Element::Float(Float::F8E5M2)),
    (Dtype::F8_E5M2FNUZ, Element::Float(Float::F8E5M2FNUZ)),
    (Dtype::F8_E8M0, Element::Float(Float::F8E8M0FNU)),
    (Dtype::BF16, Element::Float(Float::BF16)),
    (Dtype::F16, Element::Float(Float::F16)),
    (Dtype::F32, Element::Float(Float::F32)),
    (Dtype::F64, Element::Float(Float::F64)),
    (Dtype::C64, Element::Complex(Float::F32)),
];

fn element(dtype: Dtype) -> Option<Element> {
    DTYPES.iter().find(|row| row.0 == dtype).map(|row| row.1)
}

pub fn safetensors_dtype(element: Element) -> Option<Dtype> {
    DTYPES.iter().find(|row| row.1 == element).map(|row| row.0)
}
