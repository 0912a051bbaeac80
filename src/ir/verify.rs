//! The rules that kernels rely on. They use raw addresses, so these are what keeps them in bounds.
//!
//! The builder checks each node as it is made, so every graph that exists has passed.

use super::{
    Element, FftPass, Graph, MAX_ELEMENTS, MatmulShape, Op, PassForm, TensorType, View, element_count,
};

/// The error is the rule that is broken.
type Checked = Result<(), &'static str>;

fn rule(holds: bool, text: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(text) }
}

pub(super) fn check(op: &Op, operands: &[&TensorType], results: &[TensorType]) -> Checked {
    match (op, operands, results) {
        (Op::Parameter(_) | Op::Splat(_) | Op::Receive { .. }, [], [_]) | (Op::Send { .. }, [_], []) => {
            Ok(())
        }
        (Op::Exchange(routes), [operand], [ty]) => rule(
            operand.element == ty.element && routes.fit(operand.bytes(), ty.bytes()),
            "an exchange must take and give whole pieces, which exist",
        ),
        (Op::Constant(literal), [], [ty]) => rule(
            literal.bytes().len() as u64 == ty.bytes(),
            "a constant must have the bytes that its type needs",
        ),
        (Op::Iota, [], [ty]) => {
            rule(ty.element == Element::I32 && ty.count() <= MAX_ELEMENTS, "each position must fit an i32")
        }
        (Op::Map(op), _, [ty]) => {
            let elements: Vec<_> = operands.iter().map(|operand| operand.element).collect();
            rule(op.result(&elements) == Some(ty.element), "the element types must suit the operation")?;
            rule(operands.iter().all(|operand| operand.dims == ty.dims), "all must have one shape")
        }
        (Op::View(view), [source, indices @ ..], [ty]) => stays_inside(view, ty, indices, source),
        (Op::Update(view), [destination, update, indices @ ..], _) => {
            same_types(&[destination], results)?;
            stays_inside(view, update, indices, destination)
        }
        (Op::Pad { low, step }, [source, filler], [ty]) => pad(low, step, source, filler, ty),
        (&Op::Concatenate { axis }, _, [ty]) => concatenate(axis, operands, ty),
        (
            Op::LinearAlgebra(it),
            _,
            [TensorType { element: element @ (Element::F32 | Element::F64), .. }, ..],
        ) => {
            rule(it.has_valid_shape(), "the matrices' shape must suit the routine")?;
            let agree = operands.iter().copied().eq(&it.operand_types(*element))
                && results == it.result_types(*element);
            rule(agree, "the operands and results must be the routine's")
        }
        (Op::Keep, [_], _) => same_types(operands, results),
        (&Op::Matmul(shape), &[left, right], [ty]) => product(shape, [left, right, ty]),
        (&Op::Attention { shape, .. }, &[logits, values, visible, factors], [ty]) => {
            attention(shape, [logits, values, visible, factors], ty)
        }
        // It is expanded into other nodes, which are checked in turn.
        (Op::Convolution(_), [_, _], [ty]) => accumulates(ty),
        (Op::Reduce { .. } | Op::Scan { .. } | Op::Scatter { .. }, _, [_, ..]) => {
            combining(op, operands, results)
        }
        (&Op::MapColumns { rows, ref function }, &[input], [ty]) => map_columns(rows, function, input, ty),
        (Op::Sort { length, comparator }, _, [_, ..]) => sorting(*length, comparator, operands, results),
        (Op::SortBlocks { length, block, comparator }, _, [_, ..]) => {
            rule(block == length || block.is_power_of_two(), "a block must be a row, or a power of two")?;
            sorting(*length, comparator, operands, results)
        }
        (Op::Merge { length, comparator, .. }, [inputs @ .., width], [_, ..]) => {
            rule(width.element == Element::U32, "the width must be a u32")?;
            sorting(*length, comparator, inputs, results)
        }
        (&Op::Fft { kind, length, inner }, _, [_, ..]) => {
            transform(kind.sides(length), inner, operands, results)
        }
        (&Op::FftPass(pass), [data @ .., table], [_, _]) => fft_pass(pass, data, table, results),
        (Op::While { .. } | Op::Parallel { .. } | Op::Case { .. }, ..) => control_flow(op, operands, results),
        _ => Err(WRONG_NUMBER),
    }
}

const WRONG_NUMBER: &str = "the numbers of operands and results must suit the operation";

fn attention(
    shape: MatmulShape,
    [logits, values, visible, factors]: [&TensorType; 4],
    ty: &TensorType,
) -> Checked {
    let floats = [logits.element, factors.element, ty.element];
    rule(floats == [Element::F32; 3], "the logits, the factors and the result must be f32")?;
    let masks = visible.element == Element::Bool && [visible.count(), factors.count()] == [logits.count(); 2];
    rule(masks, "each logit must have a boolean and a factor")?;
    product(shape, [logits, values, ty])
}

fn map_columns(rows: usize, function: &Graph, input: &TensorType, ty: &TensorType) -> Checked {
    let (scalar, made) = (TensorType::new(ty.element, &[]), function.results().len());
    whole_rows(ty.count(), made)?;
    let agrees = input.element == ty.element && input.count() == (ty.count() / made).saturating_mul(rows);
    rule(agrees, "the operand must have the result's columns")?;
    rule(
        fits(function, &vec![&scalar; rows], &vec![scalar.clone(); made]),
        "the function must take and give a column",
    )
}

fn control_flow(op: &Op, operands: &[&TensorType], results: &[TensorType]) -> Checked {
    let count = results.len();
    match (op, operands, results) {
        (Op::While { condition, body }, ..) if operands.len() >= count => {
            same_types(&operands[..count], results)?;
            rule(
                fits(condition, operands, &predicate()),
                "the condition must take the state and give a boolean",
            )?;
            rule(fits(body, operands, results), "the body must take and give the state")
        }
        (Op::Parallel { body, .. }, _, [counter, ..]) if operands.len() >= count => {
            same_types(&operands[..count], results)?;
            rule(*counter == TensorType::new(Element::I32, &[]), "the counter must be one i32")?;
            rule(fits(body, operands, results), "the body must take and give the state")
        }
        (Op::Case { branches }, [index, captured @ ..], _) if !branches.is_empty() => {
            rule(**index == TensorType::new(Element::I32, &[]), "the index must be one i32")?;
            rule(
                branches.iter().all(|it| fits(it, captured, results)),
                "every branch must give the same types",
            )
        }
        _ => Err(WRONG_NUMBER),
    }
}

/// A reduction, a scan or a scatter.
fn combining(op: &Op, operands: &[&TensorType], results: &[TensorType]) -> Checked {
    let (count, size) = (results.len(), common_size(results)?);
    let alike = |types: &[&TensorType], size: usize, text| {
        let is_like =
            |(ty, result): (&&TensorType, &TensorType)| ty.element == result.element && ty.count() == size;
        rule(size > 0 && types.len() == count && types.iter().zip(results).all(is_like), text)
    };
    match *op {
        Op::Reduce { columns, .. } if operands.len() == 2 * count => {
            alike(
                &operands[..count],
                size.saturating_mul(columns),
                "each input must have a row for each result",
            )?;
            alike(&operands[count..], 1, "each identity must be one element of its result's type")?;
        }
        Op::Scan { length, inner, .. } => {
            alike(operands, size, "each input must be like its result")?;
            whole_rows(size, length.saturating_mul(inner))?;
        }
        Op::Scatter { collisions, .. } if operands.len() == 2 * count + 1 => {
            let (positions, row) = (operands[count], collisions.row_length());
            same_types(&operands[..count], results)?;
            rule(positions.element == Element::I32, "positions must be i32")?;
            alike(&operands[count + 1..], positions.count(), "there must be an update for each position")?;
            whole_rows(size, row).and(whole_rows(positions.count(), row))?;
        }
        _ => return Err(WRONG_NUMBER),
    }
    let scalars = scalars_of(results);
    let parameters: Vec<_> = scalars.iter().chain(&scalars).collect();
    rule(
        fits(op.graphs()[0], &parameters, &scalars),
        "the combiner must take two scalars of each result and give one",
    )
}

fn sorting(length: usize, comparator: &Graph, inputs: &[&TensorType], results: &[TensorType]) -> Checked {
    same_types(inputs, results)?;
    whole_rows(common_size(results)?, length)?;
    let scalars = scalars_of(results);
    let parameters: Vec<_> = scalars.iter().flat_map(|ty| [ty, ty]).collect();
    rule(
        fits(comparator, &parameters, &predicate()),
        "the comparator must take a pair of each input and give a boolean",
    )
}

fn fft_pass(pass: FftPass, data: &[&TensorType], table: &TensorType, results: &[TensorType]) -> Checked {
    let FftPass { done, length, rest, inner, given, kept, form, .. } = pass;
    let total = element_count(&[done, length, rest]);
    let covers = match form {
        PassForm::Plain => given.max(kept) <= total,
        PassForm::Real => (total, given, kept) == (length, 2 * length, length + 1),
        PassForm::Convolution => total == length && given.max(kept) <= total,
    };
    rule(covers, "the pass must cover the axis")?;
    let pairs = TensorType::new(results[0].element, &[pass.table_length(), 2]);
    rule(*table == pairs, "the table must suit the pass")?;
    transform([(if form == PassForm::Real { 1 } else { 2 }, given), (2, kept)], inner, data, results)
}

/// Each side is how many tensors it has, and how long their axis is.
fn transform(
    sides: [(usize, usize); 2],
    inner: usize,
    inputs: &[&TensorType],
    results: &[TensorType],
) -> Checked {
    let ([(parts, size), (result_parts, result_size)], element) = (sides, results[0].element);
    rule((inputs.len(), results.len()) == (parts, result_parts), WRONG_NUMBER)?;
    whole_rows(common_size(results)?, result_size.saturating_mul(inner))?;
    let count = element_count(&[results[0].count() / result_size, size]);
    rule(inputs.iter().all(|ty| ty.count() == count), "the operands must have the results' lines")?;
    let is_uniform = inputs.iter().copied().chain(results).all(|ty| ty.element == element);
    rule(is_uniform && matches!(element, Element::F32 | Element::F64), "all must be f32, or all f64")
}

fn product(MatmulShape { batch, rows, columns, depth }: MatmulShape, types: [&TensorType; 3]) -> Checked {
    let sizes =
        [[rows, depth], [depth, columns], [rows, columns]].map(|[a, b]| element_count(&[batch, a, b]));
    rule(
        types.map(TensorType::count) == sizes && !sizes.contains(&0),
        "the sizes must be those of the product",
    )?;
    accumulates(types[2])
}

fn accumulates(ty: &TensorType) -> Checked {
    let wide = [Element::F32, Element::F64, Element::I32, Element::I64];
    rule(wide.contains(&ty.element), "sums must be f32, f64, i32 or i64")
}

fn pad(low: &[usize], step: &[usize], source: &TensorType, filler: &TensorType, ty: &TensorType) -> Checked {
    let rank = ty.dims.len();
    rule([low.len(), step.len(), source.dims.len()] == [rank; 3], "the ranks must agree")?;
    let fills = (source.element, filler.element, filler.count()) == (ty.element, ty.element, 1);
    rule(fills, "the filler must be one element of the source's type")?;
    let end = |axis: usize| low[axis] as u128 + (source.dims[axis] as u128 - 1) * step[axis] as u128;
    let is_inside =
        source.count() > 0 && (0..rank).all(|axis| step[axis] > 0 && end(axis) < ty.dims[axis] as u128);
    rule(is_inside, "every element of the source must land inside the result")
}

fn concatenate(axis: usize, parts: &[&TensorType], ty: &TensorType) -> Checked {
    let matches = |part: &&TensorType| {
        (part.element, part.dims.len()) == (ty.element, ty.dims.len())
            && part.count() > 0
            && (0..ty.dims.len()).all(|other| other == axis || part.dims[other] == ty.dims[other])
    };
    rule(axis < ty.dims.len() && parts.iter().all(matches), "the parts must differ only along the axis")?;
    rule(
        parts.iter().map(|part| part.dims[axis]).sum::<usize>() == ty.dims[axis],
        "the parts must fill the result",
    )
}

/// With any run-time index, once it is clamped.
fn stays_inside(view: &View, window: &TensorType, indices: &[&TensorType], whole: &TensorType) -> Checked {
    let agrees = (window.element, window.dims.len()) == (whole.element, view.strides.len());
    rule(agrees, "a view must keep the element type, and have a stride for each axis")?;
    let are_indices = indices.iter().all(|index| index.element.is_integer() && index.dims == window.dims);
    rule(
        are_indices && indices.len() == view.shifts.len(),
        "each shift must have integers of the view's shape",
    )?;
    let axes = window.dims.iter().zip(&view.strides).map(|(&size, &stride)| (size as i128 - 1, stride));
    let shifts = view.shifts.iter().map(|shift| (shift.max as i128, shift.stride));
    let (mut lowest, mut highest) = (i128::from(view.offset), i128::from(view.offset));
    for (last, stride) in axes.chain(shifts) {
        *(if stride < 0 { &mut lowest } else { &mut highest }) += last * i128::from(stride);
    }
    rule(
        window.count() > 0 && lowest >= 0 && highest < whole.count() as i128,
        "a view must stay inside its source",
    )
}

fn same_types(operands: &[&TensorType], results: &[TensorType]) -> Checked {
    rule(operands.iter().copied().eq(results), "each result must have its operand's type")
}

fn common_size(results: &[TensorType]) -> Result<usize, &'static str> {
    let size = results[0].count();
    rule(size > 0 && results.iter().all(|ty| ty.count() == size), "the results must have one size")
        .map(|()| size)
}

fn whole_rows(size: usize, row: usize) -> Checked {
    rule(row > 0 && size.is_multiple_of(row), "the elements must make whole rows")
}

fn scalars_of(types: &[TensorType]) -> Vec<TensorType> {
    types.iter().map(|ty| TensorType::new(ty.element, &[])).collect()
}

fn predicate() -> [TensorType; 1] {
    [TensorType::new(Element::Bool, &[])]
}

/// Whether the graph takes these types and gives those.
pub(super) fn fits(graph: &Graph, parameters: &[&TensorType], results: &[TensorType]) -> bool {
    graph.results().iter().map(|&value| graph.ty(value)).eq(results)
        && graph.nodes().all(|(_, node)| match node.op {
            Op::Parameter(index) => parameters.get(index) == Some(&&node.types[0]),
            _ => true,
        })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Builder;

    #[test]
    fn the_error_names_the_rule() {
        let (builder, ty) = (Builder::default(), TensorType::new(Element::F32, &[8]));
        let x = builder.parameter(0, ty.clone()).unwrap();
        let message = |op| builder.node(op, &[x], vec![ty.clone()]).err().unwrap().message;
        let shifted = View { offset: 1, strides: vec![1], shifts: Vec::new() };
        assert!(message(Op::View(shifted)).ends_with("a view must stay inside its source"));
        assert!(message(Op::Iota).ends_with(WRONG_NUMBER));
    }
}
