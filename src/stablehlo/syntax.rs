//! The syntax tree that both readers produce: StableHLO's generic form, with its names.
//!
//! The readers guarantee only that each operand is defined before its use, in the same region or one
//! around it. What the operations mean, and whether their types fit, is for the lowering.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::attribute::Attributes;
use super::limits::check_rank;
use super::quantization::{Quantization, QuantizedType};
use crate::error::{Result, error};
use crate::ir::{Commas, Element, Float, Location, TensorType, UNKNOWN_SIZE};

/// A program as it was written.
#[derive(Clone, Debug)]
pub struct Module {
    /// A `builtin.module` operation.
    pub(super) root: Operation,
    pub(super) values: Values,
    /// Indexed by [`Operation::location`]: the innermost file and line of the code that made the program,
    /// or else a line of the program's own text.
    pub(super) locations: Vec<Location>,
    /// Of the regions' arguments whose location is a name, as in `loc("weights")`.
    pub(super) names: HashMap<ValueId, String>,
}

impl Module {
    pub fn has_f64(&self) -> bool {
        let is_f64 = |element| matches!(element, Element::F64 | Element::Complex(Float::F64));
        self.values.0.iter().any(|ty| match ty {
            Type::Tensor(ty) => is_f64(ty.element),
            Type::Scalar(element) => is_f64(*element),
            _ => false,
        })
    }
}

#[derive(Clone, Debug)]
pub struct Operation {
    /// With its dialect, as in `stablehlo.add`.
    pub name: Arc<str>,
    pub operands: Vec<ValueId>,
    pub results: ValueRange,
    pub attributes: Attributes,
    pub regions: Vec<Region>,
    pub location: usize,
}

/// The operations of MHLO that StableHLO lacks.
const ONLY_IN_MHLO: &str = "acos acosh add_dependency asin asinh async_done async_start async_update atanh \
    bitcast copy cosh domain erf fusion minimum_broadcast_shapes mulhi ragged_dot scan sinh stochastic_convert \
    topk trace xla.rng_get_and_update_state";

/// MHLO's other operations are read as StableHLO's, which they mirror.
pub fn without_mhlo(name: String) -> String {
    match name.strip_prefix("mhlo.") {
        Some(base) if !ONLY_IN_MHLO.split(' ').any(|own| own == base) => format!("stablehlo.{base}"),
        _ => name,
    }
}

/// A region has one block.
#[derive(Clone, Debug, Default)]
pub struct Region {
    pub arguments: ValueRange,
    pub operations: Vec<Operation>,
}

impl Region {
    /// The operations before the return, and the return.
    pub fn split_return(&self) -> Result<(&[Operation], &Operation)> {
        let returns = ["func.return", "stablehlo.return", "sdy.return", "shape.assuming_yield"];
        match self.operations.split_last() {
            Some((last, body)) if returns.contains(&&*last.name) => Ok((body, last)),
            _ => Err(error!(InvalidArgument, "the body does not end with a return")),
        }
    }

    /// The name of its one operation, if it only returns that of its two arguments.
    pub fn as_binary(&self) -> Option<&str> {
        let (body, last) = self.split_return().ok()?;
        let [op] = body else { return None };
        let arguments: Vec<_> = self.arguments.iter().collect();
        let takes_both = op.operands == arguments || op.operands.iter().rev().eq(&arguments);
        (arguments.len() == 2 && takes_both && op.results.iter().eq(last.operands.iter().copied()))
            .then_some(&op.name)
    }
}

/// Unique in its module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ValueId(pub usize);

/// Values that were defined together.
#[derive(Clone, Debug, Default)]
pub struct ValueRange(Range<usize>);

impl ValueRange {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = ValueId> + use<> {
        self.0.clone().map(ValueId)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

/// The declared type of every value.
#[derive(Clone, Debug, Default)]
pub struct Values(Vec<Type>);

impl Values {
    pub fn define(&mut self, types: impl IntoIterator<Item = Type>) -> ValueRange {
        let first = self.0.len();
        self.0.extend(types);
        ValueRange(first..self.0.len())
    }

    pub fn map(&self, each: impl FnMut(&Type) -> Type) -> Self {
        Self(self.0.iter().map(each).collect())
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn type_of(&self, value: ValueId) -> &Type {
        &self.0[value.0]
    }

    pub fn types_of(&self, values: &ValueRange) -> &[Type] {
        &self.0[values.0.clone()]
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    /// Also a token. A size may be [`UNKNOWN_SIZE`].
    Tensor(Arc<TensorType>),
    Tuple(Vec<Type>),
    Function(Vec<Type>, Vec<Type>),
    Scalar(Element),
    Quantized(QuantizedType),
    QuantizedScalar(Arc<Quantization>),
    /// It is read, so that the error can point at the operation that uses it.
    Other(Arc<str>),
}

impl Type {
    pub fn token() -> Self {
        Self::Tensor(Arc::new(TensorType::new(Element::Token, &[])))
    }

    /// A negative size is an unknown one.
    pub fn tensor(sizes: &[i64], element: Type) -> Result<Self> {
        check_rank(sizes.len())?;
        let dims = sizes.iter().map(|&size| usize::try_from(size).unwrap_or(UNKNOWN_SIZE)).collect();
        match element {
            Self::Scalar(element) => Ok(Self::Tensor(Arc::new(TensorType { element, dims }))),
            Self::QuantizedScalar(element) => QuantizedType::new(dims, element).map(Self::Quantized),
            Self::Other(_) => Ok(element),
            _ => Err(error!(InvalidArgument, "a tensor cannot have elements of type {element}")),
        }
    }

    pub fn unranked(element: &Type) -> Self {
        Self::Other(format!("tensor<*x{element}>").into())
    }

    pub fn complex(part: Type) -> Self {
        match part {
            Self::Scalar(Element::F32) => Self::Scalar(Element::Complex(Float::F32)),
            Self::Scalar(Element::F64) => Self::Scalar(Element::Complex(Float::F64)),
            _ => Self::Other(format!("complex<{part}>").into()),
        }
    }

    /// The storage type in place of a quantized one.
    pub fn stored(&self) -> Self {
        if let Self::Quantized(ty) = self { Self::Tensor(ty.stored.clone()) } else { self.clone() }
    }

    /// Whether `actual` is this type, with any size in place of each unknown one.
    pub fn admits(&self, actual: &Self) -> bool {
        match (self, actual) {
            (Self::Tensor(ty), Self::Tensor(actual)) => ty.admits(actual),
            (Self::Quantized(ty), Self::Quantized(actual)) => {
                ty.stored.admits(&actual.stored) && ty.quantization == actual.quantization
            }
            (Self::Tuple(types), Self::Tuple(actual)) => {
                types.len() == actual.len() && types.iter().zip(actual).all(|(ty, actual)| ty.admits(actual))
            }
            _ => false,
        }
    }

    /// What is in it once its tuples are taken apart, in order.
    pub fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::Tuple(types) => types.iter().flat_map(Self::leaves).collect(),
            _ => vec![self],
        }
    }

    /// The tensor that holds a value of this type. That of a number such as an `index` has no dimensions.
    pub fn storage(&self) -> Option<TensorType> {
        match self {
            Self::Tensor(ty) | Self::Quantized(QuantizedType { stored: ty, .. }) => {
                Some(TensorType::clone(ty))
            }
            Self::Scalar(element) => Some(TensorType::new(*element, &[])),
            _ => None,
        }
    }

    /// Roughly how many items it takes to write the type down.
    pub fn size(&self) -> usize {
        1 + match self {
            Self::Tensor(tensor) => tensor.dims.len(),
            Self::Tuple(types) => types.iter().map(Self::size).sum(),
            Self::Function(inputs, outputs) => inputs.iter().chain(outputs).map(Self::size).sum(),
            Self::Other(name) => name.len(),
            Self::Quantized(ty) => ty.stored.dims.len() + ty.quantization.scales.len(),
            Self::QuantizedScalar(element) => element.scales.len(),
            Self::Scalar(_) => 0,
        }
    }

    /// A type that MLIR writes as one word, such as `f32`.
    pub fn named(name: &str) -> Self {
        // Sizes are known while lowering, so the shape dialect's values are ordinary ones.
        let name = match name {
            "!shape.shape" => return Self::Tensor(Arc::new(TensorType::new(Element::I64, &[UNKNOWN_SIZE]))),
            "!shape.size" => "index",
            "!shape.witness" => "i1",
            _ => name,
        };
        let (digits, integer): (_, fn(u8) -> Element) = match name.strip_prefix("ui") {
            Some(digits) => (Some(digits), Element::Unsigned),
            None => (name.strip_prefix("si").or(name.strip_prefix('i')), Element::Signed),
        };
        let element = match (name, digits.map(str::parse)) {
            ("i1", _) => Some(Element::Bool),
            ("index", _) => Some(Element::I64),
            (_, Some(Ok(bits @ (2 | 4 | 8 | 16 | 32 | 64)))) => Some(integer(bits)),
            _ => Float::ALL.into_iter().find(|float| float.layout().name == name).map(Element::Float),
        };
        element.map_or_else(|| Self::Other(name.into()), Self::Scalar)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tensor(tensor) => tensor.fmt(f),
            Self::Tuple(types) => write!(f, "tuple<{}>", Commas(types)),
            Self::Function(inputs, outputs) => write!(f, "({}) -> ({})", Commas(inputs), Commas(outputs)),
            Self::Scalar(element) => element.fmt(f),
            Self::Quantized(ty) => ty.fmt(f),
            Self::QuantizedScalar(element) => element.fmt(f),
            Self::Other(name) => f.write_str(name),
        }
    }
}
