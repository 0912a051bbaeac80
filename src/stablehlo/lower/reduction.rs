//! Operations that take a function of scalars: reductions, windows, sort and map.

use super::indexing::wrapped_axis;
use super::quantized;
use super::step::{Results, Step, known_integers, many, one};
use super::value::{Value, as_declared, flatten, unflatten};
use crate::error::{Result, bail, ensure};
use crate::ir::{Element, Function, Tensor, WindowAxis};
use crate::stablehlo::attribute::{Attribute, Attributes};
use crate::stablehlo::expand::Array;
use crate::stablehlo::syntax::{Region, Type};

pub fn reduce<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let [body] = step.regions()?;
    let (inputs, initial, combiner) = reduction(step, body, &step.operands)?;
    let axes = step.attributes.sizes("dimensions")?;
    let results = combiner.reduce(&Array::flatten(&inputs), &Array::flatten(&initial), &axes)?;
    many(Array::regroup(&results, &inputs))
}

pub fn reduce_window<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let [body] = step.regions()?;
    reduce_windows(step, body, &step.operands, step.attributes)
}

/// Its last operands are what `reduce_window` has as attributes.
pub fn dynamic_reduce_window<'b>(step: &Step<'_, 'b>, body: &Region) -> Results<'b> {
    let Some((operands, lists)) = step.operands.split_last_chunk::<5>() else {
        return Err(step.wrong_operand_count(7));
    };
    let names = ["window_dimensions", "window_strides", "base_dilations", "window_dilations", "padding"];
    let mut attributes = Attributes::default();
    for (name, list) in names.into_iter().zip(lists) {
        attributes.push(name, Attribute::Array(known_integers(list.array()?)?, Element::I64));
    }
    reduce_windows(step, body, operands, &attributes)
}

fn reduce_windows<'b>(
    step: &Step<'_, 'b>,
    body: &Region,
    operands: &[Value<'b>],
    attributes: &Attributes,
) -> Results<'b> {
    let (inputs, initial, combiner) = reduction(step, body, operands)?;
    let window = pooling_window(attributes)?;
    let results = step.builder.reduce_window(
        &Array::flatten(&inputs),
        &Array::flatten(&initial),
        &window,
        &combiner,
    )?;
    many(Array::regroup(&results, &inputs))
}

/// The inputs, their initial values, and the combiner.
fn reduction<'b>(
    step: &Step<'_, 'b>,
    body: &Region,
    operands: &[Value<'b>],
) -> Result<(Vec<Array<'b>>, Vec<Array<'b>>, Function<'b>)> {
    let (inputs, initial) = operands.split_at(operands.len() / 2);
    let (inputs, initial) = (promote(step, body, inputs)?, promote(step, body, initial)?);
    let combiner = combiner(step, body, &inputs)?;
    Ok((inputs, initial, combiner))
}

pub fn select_and_scatter<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let ([operand, _, _], [select, scatter]) = (step.arrays()?, step.regions()?);
    let promoted = |index: usize| promote(step, scatter, &step.operands[index..=index]);
    let (source, initial) = (promoted(1)?[0], promoted(2)?[0]);
    one(step.builder.select_and_scatter(
        operand.expect_real()?,
        source.expect_real()?,
        initial.expect_real()?,
        &pooling_window(step.attributes)?,
        &scalar_function(step, select, &[operand; 2])?,
        &combiner(step, scatter, &[source])?,
    )?)
}

pub fn sort<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let (inputs, [body]) = (step.all_arrays()?, step.regions()?);
    let rank = inputs.first().map_or(0, |input| input.re.rank());
    let axis = wrapped_axis(step.attributes.integer_or("dimension", -1)?, rank);
    let sorted = comparator(step, body, &inputs)?.sort(&Array::flatten(&inputs), axis)?;
    many(Array::regroup(&sorted, &inputs))
}

pub fn map<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let (inputs, [body]) = (step.all_arrays()?, step.regions()?);
    let function = scalar_function(step, body, &inputs)?;
    unflatten(&function.apply(&Array::flatten(&inputs))?, step.declared)
}

/// Converts values to the element types of a region's first arguments, which may be wider than theirs.
pub fn promote<'b>(step: &Step<'_, 'b>, region: &Region, values: &[Value<'b>]) -> Result<Vec<Array<'b>>> {
    let types = step.lowering.types.types_of(&region.arguments);
    let convert = |(index, value): (usize, &Value<'b>)| match types.get(index) {
        Some(ty @ (Type::Tensor(_) | Type::Quantized(_))) => quantized::convert(value, ty)?.array(),
        _ => bail!(InvalidArgument, "the body must take a scalar tensor for operand {index}"),
    };
    values.iter().enumerate().map(convert).collect()
}

/// A region that takes an accumulated scalar for each input, and then a new one for each.
pub fn combiner<'b>(step: &Step<'_, 'b>, region: &Region, inputs: &[Array<'b>]) -> Result<Function<'b>> {
    scalar_function(step, region, &[inputs, inputs].concat())
}

/// A region that takes two scalars of each input in turn. The IR takes two of each part in turn.
pub fn comparator<'b>(step: &Step<'_, 'b>, region: &Region, inputs: &[Array<'b>]) -> Result<Function<'b>> {
    let elements: Vec<_> = Array::flatten(inputs).iter().flat_map(|part| [part.element(); 2]).collect();
    step.builder.function(&elements, |scalars| {
        let side = |first| scalars.iter().copied().skip(first).step_by(2).collect::<Vec<_>>();
        let pairs = Array::regroup(&side(0), inputs).into_iter().zip(Array::regroup(&side(1), inputs));
        let arguments = pairs.flat_map(|(left, right)| [left, right]).map(Value::from).collect();
        run_on_scalars(step, region, arguments)
    })
}

/// A region that takes one scalar like each of the arrays.
fn scalar_function<'b>(step: &Step<'_, 'b>, region: &Region, like: &[Array<'b>]) -> Result<Function<'b>> {
    let elements: Vec<_> = Array::flatten(like).iter().map(|part| part.element()).collect();
    step.builder
        .function(&elements, |scalars| run_on_scalars(step, region, many(Array::regroup(scalars, like))?))
}

fn run_on_scalars<'b>(
    step: &Step<'_, 'b>,
    region: &Region,
    scalars: Vec<Value<'b>>,
) -> Result<Vec<Tensor<'b>>> {
    let arguments = as_declared(scalars, step.lowering.types.types_of(&region.arguments));
    Ok(flatten(&step.lowering.region(region, arguments)?))
}

fn pooling_window(attributes: &Attributes) -> Result<Vec<WindowAxis>> {
    let (sizes, padding) = (attributes.sizes("window_dimensions")?, attributes.integers("padding")?);
    window(attributes, &sizes, ["base_dilations", "window_dilations"], &padding)
}

/// `dilations` names the attributes for the input's dilation and the window's. An absent list has no effect.
pub fn window(
    attributes: &Attributes,
    sizes: &[usize],
    dilations: [&str; 2],
    padding: &[i64],
) -> Result<Vec<WindowAxis>> {
    let rank = sizes.len();
    let list = |name, default| {
        let found = attributes.sizes(name)?;
        ensure!(
            found.is_empty() || found.len() == rank,
            InvalidArgument,
            "`{name}` must have {rank} entries"
        );
        Ok(if found.is_empty() { vec![default; rank] } else { found })
    };
    let (strides, reversal) = (list("window_strides", 1)?, list("window_reversal", 0)?);
    let (base_dilations, window_dilations) = (list(dilations[0], 1)?, list(dilations[1], 1)?);
    ensure!(
        padding.is_empty() || padding.len() == 2 * rank,
        InvalidArgument,
        "the padding must have {rank} pairs"
    );
    let edge = |index| padding.get(index).copied().unwrap_or(0);
    let axis = |axis: usize| WindowAxis {
        size: sizes[axis],
        stride: strides[axis],
        low: edge(2 * axis),
        high: edge(2 * axis + 1),
        base_dilation: base_dilations[axis],
        window_dilation: window_dilations[axis],
        reversed: reversal[axis] != 0,
    };
    Ok((0..rank).map(axis).collect())
}
