//! One operation as it is being lowered, with checked access to its operands, results and regions.

use super::Lowering;
use super::value::Value;
use crate::error::{Error, Result, bail, ensure, error};
use crate::ir::{Builder, Element, Tensor, TensorType};
use crate::stablehlo::attribute::Attributes;
use crate::stablehlo::expand::Array;
use crate::stablehlo::limits::check_rank;
use crate::stablehlo::syntax::{Operation, Region, Type};

pub struct Step<'s, 'b> {
    pub(super) lowering: &'s Lowering<'b>,
    pub builder: &'b Builder,
    pub op: &'s Operation,
    pub attributes: &'s Attributes,
    pub operands: Vec<Value<'b>>,
    /// The types of the results.
    pub declared: &'s [Type],
}

/// What lowering an operation gives.
pub type Results<'b> = Result<Vec<Value<'b>>>;

pub fn one<'b>(result: impl Into<Value<'b>>) -> Results<'b> {
    Ok(vec![result.into()])
}

pub fn many<'b, T: Into<Value<'b>>>(results: impl IntoIterator<Item = T>) -> Results<'b> {
    Ok(results.into_iter().map(Into::into).collect())
}

impl<'s, 'b> Step<'s, 'b> {
    pub fn all_arrays(&self) -> Result<Vec<Array<'b>>> {
        self.operands.iter().map(Value::array).collect()
    }

    pub fn arrays<const N: usize>(&self) -> Result<[Array<'b>; N]> {
        self.all_arrays()?.try_into().map_err(|_| self.wrong_operand_count(N))
    }

    /// The operands of an operation that takes no complex numbers.
    pub fn tensors<const N: usize>(&self) -> Result<[Tensor<'b>; N]> {
        real(&self.all_arrays()?)?.try_into().map_err(|_| self.wrong_operand_count(N))
    }

    /// The first `N` operands, and the rest.
    pub fn leading<const N: usize>(&self) -> Result<([Array<'b>; N], Vec<Array<'b>>)> {
        let arrays = self.all_arrays()?;
        let (first, rest) = arrays.split_first_chunk().ok_or_else(|| self.wrong_operand_count(N))?;
        Ok((*first, rest.to_vec()))
    }

    pub fn wrong_operand_count(&self, expected: usize) -> Error {
        error!(InvalidArgument, "expected {expected} operands, got {}", self.operands.len())
    }

    /// The declared type of the first result, whose sizes may be unknown.
    pub fn result(&self) -> Result<&'s TensorType> {
        self.result_at(0)
    }

    pub fn result_at(&self, index: usize) -> Result<&'s TensorType> {
        match self.declared.get(index) {
            Some(Type::Tensor(ty)) if ty.element != Element::Token => Ok(ty),
            _ => bail!(InvalidArgument, "result {index} must be a tensor"),
        }
    }

    /// The sizes of a result. Where its type leaves some unknown, they are in the operand `shape`.
    pub fn result_dims(&self, index: usize, shape: Option<Array<'_>>) -> Result<Vec<usize>> {
        match (self.result_at(index)?, shape) {
            (ty, _) if ty.is_static() => Ok(ty.dims.clone()),
            (_, Some(shape)) => known_shape(shape),
            (ty, None) => bail!(InvalidArgument, "nothing gives the sizes of its result, {ty}"),
        }
    }

    pub fn regions<const N: usize>(&self) -> Result<&'s [Region; N]> {
        let regions = self.op.regions.as_slice();
        regions.try_into().map_err(|_| error!(InvalidArgument, "expected {N} regions, got {}", regions.len()))
    }
}

pub fn real<'b>(arrays: &[Array<'b>]) -> Result<Vec<Tensor<'b>>> {
    arrays.iter().map(|array| array.expect_real()).collect()
}

/// The values of an operand that decides a shape.
pub fn known_integers(operand: Array<'_>) -> Result<Vec<i64>> {
    let known = operand.expect_real()?.as_integers();
    let known = known.and_then(|values| values.into_iter().map(|value| i64::try_from(value).ok()).collect());
    known.ok_or_else(size_depends_on_data)
}

pub fn size_depends_on_data() -> Error {
    error!(
        Unimplemented,
        "a size depends on the data in a tensor, and only the arguments' shapes may decide one"
    )
}

pub fn known_shape(operand: Array<'_>) -> Result<Vec<usize>> {
    check_rank(operand.re.count())?;
    known_sizes(operand)
}

pub fn known_sizes(operand: Array<'_>) -> Result<Vec<usize>> {
    let size = |value| usize::try_from(value).map_err(|_| error!(InvalidArgument, "{value} is not a size"));
    known_integers(operand)?.into_iter().map(size).collect()
}

pub fn known_size(operand: Array<'_>) -> Result<usize> {
    ensure!(operand.re.count() == 1, InvalidArgument, "expected one size, got {}", operand.ty());
    Ok(known_sizes(operand)?[0])
}
