//! A tensor constant, and the layouts that MLIR stores one in.

use std::sync::Arc;

use bytes::Bytes;

use crate::error::{Result, ensure};
use crate::ir::{Element, Literal, TensorType, little_endian};

/// `data` holds every element, or a single one that stands for all (a splat).
#[derive(Clone, Debug)]
pub struct Dense {
    pub ty: Arc<TensorType>,
    pub data: Literal,
}

impl Dense {
    /// Takes MLIR's raw form, which differs from ours only in that booleans may be packed as bits.
    pub fn from_raw(ty: Arc<TensorType>, raw: Bytes) -> Result<Self> {
        let count = ty.count();
        let data = match ty.element {
            Element::Bool if raw[..] == [0xff] => vec![1].into(),
            Element::Bool if raw.len() != count && raw.len() == count.div_ceil(8) => {
                (0..count).map(|index| raw[index / 8] >> (index % 8) & 1).collect()
            }
            _ => raw,
        };
        Self::new(ty, Literal::new(data))
    }

    pub fn new(ty: Arc<TensorType>, data: Literal) -> Result<Self> {
        ensure!(ty.is_static(), InvalidArgument, "a constant cannot have the unknown sizes of {ty}");
        let length = data.bytes().len();
        ensure!(
            ty.element != Element::Token && (length as u64 == ty.bytes() || length == ty.element.bytes()),
            InvalidArgument,
            "a constant of type {ty} needs {} bytes but has {length}",
            ty.bytes()
        );
        Ok(Self { ty, data })
    }

    /// Takes one value for each element.
    pub fn from_integers(dims: &[usize], values: &[i64]) -> Self {
        let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        Self { ty: Arc::new(TensorType::new(Element::I64, dims)), data: Literal::new(bytes) }
    }

    pub fn is_splat(&self) -> bool {
        self.data.bytes().len() == self.ty.element.bytes()
    }

    /// Every element, if they are integers or booleans. The caller has bounded their number.
    pub fn integers(&self) -> Option<Vec<i64>> {
        let element = self.ty.element;
        (element.is_integer() || element == Element::Bool).then(|| {
            let stored = self.data.bytes().chunks_exact(element.bytes());
            stored
                .map(|bytes| element.integer(little_endian(bytes)) as i64)
                .cycle()
                .take(self.ty.count())
                .collect()
        })
    }
}
