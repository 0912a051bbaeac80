//! What a StableHLO value is while it is lowered, and how it maps to the IR's real tensors.

use std::rc::Rc;
use std::sync::Arc;

use crate::error::{Error, Result, bail, ensure, error};
use crate::ir::{Builder, Element, Tensor, TensorType};
use crate::stablehlo::expand::Array;
use crate::stablehlo::quantization::{Quantization, QuantizedType};
use crate::stablehlo::syntax::Type;

#[derive(Clone)]
pub enum Value<'b> {
    Array(Array<'b>),
    /// The stored integers, and what they stand for.
    Quantized(Tensor<'b>, Arc<Quantization>),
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
            Self::Quantized(stored, quantization) => Type::Quantized(QuantizedType {
                stored: Arc::new(stored.ty()),
                quantization: quantization.clone(),
            }),
            Self::Tuple(items) => Type::Tuple(items.iter().map(Self::ty).collect()),
            Self::Token => Type::token(),
        }
    }

    /// A quantized value gives its stored integers.
    pub fn array(&self) -> Result<Array<'b>> {
        match self {
            Self::Quantized(stored, _) => Ok((*stored).into()),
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
            Type::Quantized(ty) => {
                Ok(Self::Quantized(leaf(&ty.stored)?.array()?.re, ty.quantization.clone()))
            }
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
    let parts = |leaf: &Value<'b>| match leaf {
        Value::Token => Vec::new(),
        _ => leaf.array().map_or(Vec::new(), |array| array.parts()),
    };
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

/// Takes each tensor as stored integers if its declared type is quantized, and as a plain tensor if not.
pub fn as_declared<'b>(mut values: Vec<Value<'b>>, declared: &[Type]) -> Vec<Value<'b>> {
    for (value, ty) in values.iter_mut().zip(declared) {
        match (&*value, ty) {
            (
                &(Value::Array(Array { re: stored, im: None }) | Value::Quantized(stored, _)),
                Type::Quantized(ty),
            ) => {
                *value = Value::Quantized(stored, ty.quantization.clone());
            }
            (&Value::Quantized(stored, _), _) => *value = stored.into(),
            _ => {}
        }
    }
    values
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
        if !declared.admits(&actual) {
            check_supported(declared)?;
            // A type that is quantized per axis lists every scale.
            let (actual, declared) = (actual.to_string(), declared.to_string());
            bail!(InvalidArgument, "{role} {index} has type {actual:.300}, but {declared:.300} is declared");
        }
    }
    Ok(())
}

pub fn check_supported(ty: &Type) -> Result<()> {
    match ty {
        Type::Tensor(_) | Type::Quantized(_) => Ok(()),
        Type::Tuple(types) => types.iter().try_for_each(check_supported),
        _ => Err(unsupported(ty)),
    }
}

pub fn unsupported(ty: &Type) -> Error {
    error!(Unimplemented, "the type {:.300} is not supported", ty.to_string())
}
