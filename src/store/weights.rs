//! A safetensors file, mapped read-only.

use std::path::Path;
use std::sync::Arc;

use safetensors::{Dtype, SafeTensors};

use super::files;
use crate::error::{Result, error};
use crate::ir::{Element, Float, Literal, TensorType};

#[derive(Clone)]
pub struct Weights(Arc<Index>);

struct Index {
    path: String,
    /// Sorted, and parallel to `tensors`.
    names: Vec<String>,
    tensors: Vec<Tensor>,
}

struct Tensor {
    dtype: Dtype,
    dims: Vec<usize>,
    content: Literal,
}

impl Weights {
    pub fn open(path: &Path) -> Result<Self> {
        let file = files::map(path)?;
        let path = path.display().to_string();
        let damaged = |cause: &dyn std::fmt::Display| {
            error!(InvalidArgument, "{path} is truncated, damaged or not a safetensors file: {cause}")
        };
        let (header_size, metadata) = SafeTensors::read_metadata(&file).map_err(|cause| damaged(&cause))?;
        let data = file.slice(size_of::<u64>() + header_size..);
        let mut entries: Vec<_> = metadata.tensors().into_iter().collect();
        entries.sort_by(|left, right| left.0.cmp(&right.0));
        let (mut names, mut tensors) = (Vec::new(), Vec::new());
        for (name, info) in entries {
            let (start, end) = info.data_offsets;
            let content = files::slice(&data, start as u64, end.wrapping_sub(start) as u64);
            let content = Literal::new(content.ok_or_else(|| damaged(&format!("{name} lies past its end")))?);
            tensors.push(Tensor { dtype: info.dtype, dims: info.shape.clone(), content });
            names.push(name);
        }
        Ok(Self(Arc::new(Index { path, names, tensors })))
    }

    pub fn names(&self) -> &[String] {
        &self.0.names
    }

    pub fn ty(&self, name: &str) -> Result<TensorType> {
        Ok(self.tensor(name)?.0)
    }

    pub fn tensor(&self, name: &str) -> Result<(TensorType, Literal)> {
        let Index { path, names, tensors } = &*self.0;
        let found = names.binary_search_by(|known| known.as_str().cmp(name));
        let Tensor { dtype, dims, content } =
            &tensors[found.map_err(|_| error!(NotFound, "{path} has no tensor named {name:?}"))?];
        let element = element(*dtype).ok_or_else(|| {
            error!(Unimplemented, "{name} in {path} cannot be mapped: {dtype:?} elements are not whole bytes")
        })?;
        Ok((TensorType::new(element, dims), content.clone()))
    }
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
