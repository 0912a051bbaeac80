//! MLIR's `tensor` and `shape` dialects, in which exporters pass sizes around and check them.
//!
//! All sizes are known here, so a shape is a constant, and a constraint holds or is an error.

use super::arithmetic::constant_folded;
use super::dispatch::unknown_operation;
use super::step::{Results, Step, known_integers, known_shape, known_size, one, real};
use super::{elementwise, movement};
use crate::error::{Result, bail, ensure, error};
use crate::ir::{Element, Literal, Tensor, TensorType, UNKNOWN_SIZE, element_count};
use crate::stablehlo::attribute::Attribute;
use crate::stablehlo::expand::{Array, broadcast_dims};

pub fn tensor<'b>(name: &str, step: &Step<'_, 'b>) -> Results<'b> {
    match name {
        "cast" => one(step.arrays::<1>()?[0]),
        "collapse_shape" => {
            let [operand] = step.arrays()?;
            let dims = operand.dims();
            let merge = |group: &Attribute| {
                let sizes = group.as_integers()?.into_iter().map(|axis| dims.get(axis as usize).copied());
                Some(element_count(&sizes.collect::<Option<Vec<_>>>()?))
            };
            let merged = step.attributes.list("reassociation")?.iter().map(merge).collect::<Option<Vec<_>>>();
            one(operand.reshape(
                &merged.ok_or_else(|| error!(InvalidArgument, "its groups do not fit {}", operand.ty()))?,
            )?)
        }
        "dim" => {
            let [operand, axis] = step.arrays()?;
            size_at(step, &operand.dims(), axis)
        }
        "empty" => {
            let zeros = step.builder.full(Element::Bool, &filled_dims(step, &step.all_arrays()?)?, 0.0)?;
            one(Array::from(zeros).convert(step.result()?.element))
        }
        "expand_shape" => {
            let ([operand], sizes) = step.leading()?;
            one(operand.reshape(&filled_dims(step, &sizes)?)?)
        }
        "extract" => {
            let ([operand], indices) = step.leading()?;
            let (indices, ones) = (real(&indices)?, vec![1; indices.len()]);
            one(operand
                .map_parts(|part| Ok(constant_folded(part.dynamic_slice(&indices, &ones)?.reshape(&[])?)))?)
        }
        "from_elements" => one(join(step)?.reshape(&step.result_dims(0, None)?)?),
        "rank" => size(step, step.arrays::<1>()?[0].re.rank()),
        "reshape" => {
            let [operand, shape] = step.arrays()?;
            one(operand.reshape(&step.result_dims(0, Some(shape))?)?)
        }
        "splat" => {
            let ([value], sizes) = step.leading()?;
            let dims = filled_dims(step, &sizes)?;
            one(value.map_parts(|part| part.broadcast(&dims, &[]))?)
        }
        _ => Err(unknown_operation()),
    }
}

pub fn shape<'b>(name: &str, step: &Step<'_, 'b>) -> Results<'b> {
    let shapes = || step.all_arrays()?.into_iter().map(known_shape).collect::<Result<Vec<_>>>();
    let truth = |holds: bool| one(step.builder.scalar(Element::Bool, holds.into()));
    let are_equal = |shapes: &[Vec<usize>]| shapes.iter().all(|shape| *shape == shapes[0]);
    match name {
        "add" => elementwise::lower("add", step),
        "any" | "from_extent_tensor" | "index_to_size" | "size_to_index" | "to_extent_tensor" => {
            one(step.leading::<1>()?.0[0])
        }
        "assuming" => assuming(step),
        "assuming_all" => truth(true),
        "broadcast" => one(extents(step, &broadcast(&shapes()?)?)?),
        "concat" => one(extents(step, &shapes()?.concat())?),
        "const_shape" => one(extents(step, &step.attributes.sizes("shape")?)?),
        "const_size" => movement::constant(step),
        "const_witness" => {
            ensure!(
                step.attributes.flag("passing")?,
                InvalidArgument,
                "a constraint on the shapes can never hold"
            );
            truth(true)
        }
        "cstr_broadcastable" => broadcast(&shapes()?).and_then(|_| truth(true)),
        "cstr_eq" => {
            let shapes = shapes()?;
            ensure!(
                are_equal(&shapes),
                InvalidArgument,
                "the shapes {:.300} must be equal",
                format!("{shapes:?}")
            );
            truth(true)
        }
        "cstr_require" => require(step).and_then(|()| truth(true)),
        "dim" => tensor("dim", step),
        "from_extents" => one(join(step)?),
        "get_extent" => {
            let [shape, axis] = step.arrays()?;
            size_at(step, &known_shape(shape)?, axis)
        }
        "is_broadcastable" => truth(broadcast(&shapes()?).is_ok()),
        "mul" => elementwise::lower("multiply", step),
        "num_elements" => size(step, element_count(&known_shape(step.arrays::<1>()?[0])?)),
        "rank" => size(step, step.arrays::<1>()?[0].re.count()),
        "shape_eq" => truth(are_equal(&shapes()?)),
        "shape_of" => one(extents(step, &step.arrays::<1>()?[0].dims())?),
        _ => Err(unknown_operation()),
    }
}

/// A `cf.assert` or a `shape.cstr_require`.
pub fn require(step: &Step<'_, '_>) -> Result<()> {
    let [condition] = step.arrays()?;
    ensure!(
        !known_integers(condition)?.contains(&0),
        InvalidArgument,
        "{:.1000}",
        step.attributes.text("msg")?
    );
    Ok(())
}

/// Its witness was checked where it was made. A body without results may have no end.
fn assuming<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let [body] = step.regions()?;
    if body.operations.last().is_some_and(|last| &*last.name == "shape.assuming_yield") {
        return step.lowering.region(body, Vec::new());
    }
    step.lowering.operations(&body.operations).map(|()| Vec::new())
}

fn broadcast(shapes: &[Vec<usize>]) -> Result<Vec<usize>> {
    let dims = shapes.iter().fold(Vec::new(), |dims, shape| broadcast_dims(&dims, shape));
    for shape in shapes {
        let fits = shape.iter().rev().zip(dims.iter().rev()).all(|(size, whole)| size == whole || *size == 1);
        ensure!(
            fits,
            InvalidArgument,
            "the shapes {:.300} cannot be broadcast together",
            format!("{shapes:?}")
        );
    }
    Ok(dims)
}

/// The operands, which are numbers, as a vector.
fn join<'b>(step: &Step<'_, 'b>) -> Result<Array<'b>> {
    let items = step.all_arrays()?.into_iter().map(|item| item.reshape(&[1])).collect::<Result<Vec<_>>>()?;
    match items.is_empty() {
        true => Ok(Array::from(extents(step, &[])?).convert(step.result()?.element)),
        false => Array::zip_parts(&items, |parts| step.builder.concatenate(parts, 0)),
    }
}

/// The result's sizes, with one of `sizes` in place of each unknown one.
fn filled_dims(step: &Step<'_, '_>, sizes: &[Array<'_>]) -> Result<Vec<usize>> {
    let mut sizes = sizes.iter();
    let fill = |&size: &usize| match size {
        UNKNOWN_SIZE => {
            known_size(*sizes.next().ok_or_else(|| error!(InvalidArgument, "a size is missing"))?)
        }
        _ => Ok(size),
    };
    step.result()?.dims.iter().map(fill).collect()
}

fn extents<'b>(step: &Step<'_, 'b>, dims: &[usize]) -> Result<Tensor<'b>> {
    let bytes: Vec<u8> = dims.iter().flat_map(|&size| (size as u64).to_le_bytes()).collect();
    step.builder.constant(TensorType::new(Element::I64, &[dims.len()]), Literal::generated(bytes))
}

fn size_at<'b>(step: &Step<'_, 'b>, dims: &[usize], axis: Array<'_>) -> Results<'b> {
    let axis = known_size(axis)?;
    let Some(&found) = dims.get(axis) else {
        bail!(InvalidArgument, "the shape {dims:?} has no dimension {axis}")
    };
    size(step, found)
}

fn size<'b>(step: &Step<'_, 'b>, size: usize) -> Results<'b> {
    ensure!(i64::try_from(size).is_ok(), ResourceExhausted, "a size does not fit in an index");
    one(step.builder.scalar_bits(Element::I64, size as u64))
}
