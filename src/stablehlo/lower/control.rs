//! Calls, loops, branches and tuples.

use super::step::{Results, Step, one};
use super::value::{Value, check_types, flatten, unflatten};
use crate::error::{Result, bail, ensure};
use crate::ir::{Element, Tensor, TensorType};
use crate::stablehlo::syntax::Region;

/// Inlines the function that the attribute names.
pub fn call<'b>(step: &Step<'_, 'b>, attribute: &str) -> Results<'b> {
    let function = step.lowering.functions.get(step.attributes.text(attribute)?)?;
    step.lowering.call(function, step.operands.clone())
}

pub fn while_loop<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let [condition, body] = step.regions()?;
    check_types("operand", &step.operands, step.declared)?;
    let (lowering, mut initial) = (step.lowering, flatten(&step.operands));
    // A key for `rng` comes after the program's own state.
    let count = initial.len();
    initial.extend(lowering.key_for(step.op)?);
    let results = step.builder.while_loop(
        &initial,
        |state| {
            lowering.with_key(state.get(count).copied(), || {
                only_scalar(&lowering.region(condition, unflatten(state, step.declared)?)?, Element::Bool)
            })
        },
        |state| {
            lowering.with_key(state.get(count).copied(), || {
                let mut next = run(step, body, unflatten(state, step.declared)?)?;
                next.extend(state.get(count).map(|_| lowering.fresh_key()).transpose()?);
                Ok(next)
            })
        },
    )?;
    unflatten(&results, step.declared)
}

pub fn case<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let branches = step.lowering.platforms.branches(step.op, &step.lowering.functions);
    branch(step, only_scalar(&step.operands, Element::I32)?, &branches)
}

pub fn if_else<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let [on_true, on_false] = step.regions()?;
    branch(step, only_scalar(&step.operands, Element::Bool)?.convert(Element::I32), &[on_false, on_true])
}

fn branch<'b>(step: &Step<'_, 'b>, index: Tensor<'b>, branches: &[&Region]) -> Results<'b> {
    let results =
        step.builder.case(index, branches.len(), |number| run(step, branches[number], Vec::new()))?;
    unflatten(&results, step.declared)
}

/// Runs a region that returns the operation's own result types.
fn run<'b>(step: &Step<'_, 'b>, region: &Region, arguments: Vec<Value<'b>>) -> Result<Vec<Tensor<'b>>> {
    let results = step.lowering.region(region, arguments)?;
    check_types("returned value", &results, step.declared)?;
    Ok(flatten(&results))
}

fn only_scalar<'b>(values: &[Value<'b>], element: Element) -> Result<Tensor<'b>> {
    let ty = TensorType::new(element, &[]);
    match values {
        [Value::Array(array)] if array.ty() == ty => Ok(array.re),
        _ => bail!(InvalidArgument, "the condition must be one {ty}"),
    }
}

/// Nothing is shared or rewritten across it, which rematerialization and exact arithmetic rely on.
pub fn barrier<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    check_types("operand", &step.operands, step.declared)?;
    let kept = flatten(&step.operands).into_iter().map(Tensor::keep).collect::<Result<Vec<_>>>()?;
    unflatten(&kept, step.declared)
}

pub fn tuple_element<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let [Value::Tuple(items)] = &step.operands[..] else { bail!(InvalidArgument, "expected one tuple") };
    let index = step.attributes.size("index")?;
    ensure!(index < items.len(), InvalidArgument, "a tuple of {} has no element {index}", items.len());
    one(items[index].clone())
}
