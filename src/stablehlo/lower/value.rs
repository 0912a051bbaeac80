//! What a StableHLO value is while it is lowered, and how it maps to the IR's real tensors.

use std::rc::Rc;
use std::sync::Arc;

use crate::error::{Error, Result, bail, ensure, error};
use crate::ir::{Builder, Element, Tensor, TensorType};
use crate::stablehlo::expand::Array;
use crate::stablehlo::syntax::Type;

#[derive(Clone)]
pub enum Value<'b> {
    Array(Array<'b>),
    Tuple(Rc<[Value<'b>]>),
    /// It carries nothing: the IR keeps transfers in the order that they were made.
    Token,
}

impl<'b> From<Array<'b>> for Value<'b> {
    fn from(array: Array<'b>) -> Self {
        Self::Array(array)
    }
}

impl<'b> From<Tensor<'b>> for Value<'b> {
    fn from(tensor: Tensor<'b>) -> Self {
        Self::Array(tensor.into())
    }
}

impl<'b> Value<'b> {
    pub fn ty(&self) -> Type {
        match self {
            Self::Array(array) => Type::Tensor(Arc::new(array.ty())),
            Self::Tuple(items) => Type::Tuple(items.iter().map(Self::ty).collect()),
            Self::Token => Type::token(),
        }
    }

    pub fn array(&self) -> Result<Array<'b>> {
        match self {
            Self::Array(array) => Ok(*array),
            _ => bail!(InvalidArgument, "expected a tensor, got {}", self.ty()),
        }
    }

    /// The arrays and tokens in it, in order.
    pub fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::Tuple(items) => items.iter().flat_map(Self::leaves).collect(),
            _ => vec![self],
        }
    }

    /// Builds a value of a type from its arrays and tokens, which `leaf` makes in order.
    pub fn assemble(ty: &Type, leaf: &mut impl FnMut(&TensorType) -> Result<Self>) -> Result<Self> {
        match ty {
            Type::Tensor(ty) => leaf(ty),
            Type::Tuple(types) => {
                types.iter().map(|ty| Self::assemble(ty, leaf)).collect::<Result<_>>().map(Self::Tuple)
            }
            _ => Err(unsupported(ty)),
        }
    }

    /// Takes apart a tensor of [`stored_type`].
    pub fn from_stored(stored: Tensor<'b>, ty: &TensorType) -> Result<Self> {
        let part = |index| stored.take(ty.dims.len(), index);
        Ok(match ty.element {
            Element::Token => Self::Token,
            Element::Complex(_) => Array::complex(part(0)?, part(1)?)?.into(),
            _ => stored.into(),
        })
    }

    /// An array or a token, as a tensor of [`stored_type`].
    pub fn to_stored(&self, builder: &'b Builder) -> Result<Tensor<'b>> {
        match self {
            Self::Token => builder.full(Element::Bool, &[0], 0.0),
            Self::Array(array) if array.is_complex() => builder.stack(&array.parts()),
            _ => Ok(self.array()?.re),
        }
    }
}

/// The real tensor that has the same bytes.
pub fn stored_type(ty: &TensorType) -> TensorType {
    match ty.element {
        Element::Token => TensorType::new(Element::Bool, &[0]),
        Element::Complex(part) => TensorType::new(Element::Float(part), &[&ty.dims[..], &[2]].concat()),
        _ => ty.clone(),
    }
}

/// All the real tensors in the values, in order.
pub fn flatten<'b>(values: &[Value<'b>]) -> Vec<Tensor<'b>> {
    let parts = |leaf: &Value<'b>| if let Value::Array(array) = leaf { array.parts() } else { Vec::new() };
    values.iter().flat_map(Value::leaves).flat_map(parts).collect()
}

/// Undoes [`flatten`], for values of these types.
pub fn unflatten<'b>(tensors: &[Tensor<'b>], types: &[Type]) -> Result<Vec<Value<'b>>> {
    let mut tensors = tensors.iter().copied();
    let mut next =
        || tensors.next().ok_or_else(|| error!(InvalidArgument, "more results are declared than computed"));
    let mut leaf = |ty: &TensorType| {
        Ok(match ty.element {
            Element::Token => Value::Token,
            Element::Complex(_) => Array::complex(next()?, next()?)?.into(),
            _ => next()?.into(),
        })
    };
    types.iter().map(|ty| Value::assemble(ty, &mut leaf)).collect()
}

/// `role` says what the values are, such as "result".
pub fn check_types(role: &str, values: &[Value<'_>], declared: &[Type]) -> Result<()> {
    ensure!(
        values.len() == declared.len(),
        InvalidArgument,
        "the number of {role}s is {}, but {} are declared",
        values.len(),
        declared.len()
    );
    for (index, (value, declared)) in values.iter().zip(declared).enumerate() {
        let actual = value.ty();
        if actual != *declared {
            check_supported(declared)?;
            bail!(InvalidArgument, "{role} {index} has type {actual}, but {declared} is declared");
        }
    }
    Ok(())
}

pub fn check_supported(ty: &Type) -> Result<()> {
    match ty {
        Type::Tensor(_) => Ok(()),
        Type::Tuple(types) => types.iter().try_for_each(check_supported),
        _ => Err(unsupported(ty)),
    }
}

pub fn unsupported(ty: &Type) -> Error {
    match ty {
        Type::Dynamic => {
            error!(Unimplemented, "dynamic shapes are not supported: export the program with fixed sizes")
        }
        Type::Quantized => {
            error!(Unimplemented, "quantized types are not supported: use integer or float tensors")
        }
        _ => error!(Unimplemented, "the type {ty} is not supported"),
    }
}
