//! The rules that kernels rely on. They use raw addresses, so these are what keeps them in bounds.
//!
//! - Operand and result types agree with the operation, and no operand of a kernel is empty.
//! - Every position that a view or a pad can reach, with any run-time index, is inside its tensor.
//! - A constant has the bytes that its type needs.
//! - An inner graph's parameters and results have the types that its node gives and takes.
//!
//! The builder checks each node as it is made, so every graph that exists has passed.

use super::{Collisions, Element, Graph, MAX_ELEMENTS, MatmulShape, Op, TensorType, View};

pub(super) fn is_valid(op: &Op, operands: &[&TensorType], results: &[TensorType]) -> bool {
    let count = results.len();
    let same = |types: &[&TensorType]| types.iter().copied().eq(results);
    let alike = |types: &[&TensorType], size: usize| {
        types.len() == count
            && types
                .iter()
                .zip(results)
                .all(|(ty, result)| ty.element == result.element && ty.count() == size)
    };
    let scalars: Vec<TensorType> = match op.graphs().is_empty() {
        true => Vec::new(),
        false => results.iter().map(|ty| TensorType::new(ty.element, &[])).collect(),
    };
    let combines = |graph: &Graph| fits(graph, &scalars.iter().chain(&scalars).collect::<Vec<_>>(), &scalars);
    let predicate = [TensorType::new(Element::Bool, &[])];
    let compares =
        |graph: &Graph| fits(graph, &scalars.iter().flat_map(|ty| [ty, ty]).collect::<Vec<_>>(), &predicate);
    let size = results.first().map_or(0, TensorType::count);
    let uniform = size > 0 && results.iter().all(|ty| ty.count() == size);
    let divides = |length: usize| length > 0 && size.is_multiple_of(length);

    match (op, operands, results) {
        (Op::Parameter(_) | Op::Splat(_) | Op::Receive { .. }, [], [_]) | (Op::Send { .. }, [_], []) => true,
        (Op::Constant(literal), [], [ty]) => literal.bytes().len() as u64 == ty.bytes(),
        (Op::Iota, [], [ty]) => ty.element == Element::I32 && size <= MAX_ELEMENTS,
        (Op::Map(op), _, [ty]) => {
            let elements: Vec<_> = operands.iter().map(|operand| operand.element).collect();
            op.result(&elements) == Some(ty.element) && operands.iter().all(|operand| operand.dims == ty.dims)
        }
        (Op::View(view), [source, indices @ ..], [ty]) => stays_inside(view, ty, indices, source),
        (Op::Update(view), [target, update, indices @ ..], [ty]) => {
            *target == ty && stays_inside(view, update, indices, target)
        }
        (Op::Pad { low, step }, [source, filler], [ty]) => {
            let rank = ty.dims.len();
            let end = |axis: usize| low[axis] as u128 + (source.dims[axis] as u128 - 1) * step[axis] as u128;
            [low.len(), step.len(), source.dims.len()] == [rank; 3]
                && (source.element, filler.element, filler.count()) == (ty.element, ty.element, 1)
                && source.count() > 0
                && (0..rank).all(|axis| step[axis] > 0 && end(axis) < ty.dims[axis] as u128)
        }
        (&Op::Concatenate { axis }, _, [ty]) => {
            let matches = |part: &&TensorType| {
                (part.element, part.dims.len()) == (ty.element, ty.dims.len())
                    && part.count() > 0
                    && (0..ty.dims.len()).all(|other| other == axis || part.dims[other] == ty.dims[other])
            };
            axis < ty.dims.len()
                && operands.iter().all(matches)
                && operands.iter().map(|part| part.dims[axis]).sum::<usize>() == ty.dims[axis]
        }
        (Op::Keep, [_], _) => same(operands),
        (Op::Reduce { columns, combiner }, ..) if uniform && operands.len() == 2 * count => {
            let (inputs, identities) = operands.split_at(count);
            *columns > 0
                && alike(inputs, size.saturating_mul(*columns))
                && alike(identities, 1)
                && combines(combiner)
        }
        (Op::Scan { length, inner, combiner }, ..) => {
            uniform && alike(operands, size) && divides(length.saturating_mul(*inner)) && combines(combiner)
        }
        (&Op::Matmul(MatmulShape { batch, rows, columns, depth }), [left, right], [ty]) => {
            let sizes = [[rows, depth], [depth, columns], [rows, columns]];
            let accumulates = [Element::F32, Element::F64, Element::I32, Element::I64].contains(&ty.element);
            let sized = |(part, [a, b]): (&TensorType, [usize; 2])| {
                part.element == ty.element && part.count() == super::element_count(&[batch, a, b])
            };
            uniform && accumulates && depth > 0 && [*left, *right, ty].into_iter().zip(sizes).all(sized)
        }
        (Op::Scatter { collisions, combiner }, ..) if uniform && operands.len() == 2 * count + 1 => {
            let (positions, updates) = (operands[count], &operands[count + 1..]);
            let row = if let Collisions::Rows(length) = *collisions { length } else { 1 };
            let has_positions = positions.element == Element::I32
                && positions.count() > 0
                && divides(row)
                && positions.count().is_multiple_of(row);
            same(&operands[..count])
                && has_positions
                && alike(updates, positions.count())
                && combines(combiner)
        }
        (Op::Sort { length, comparator }, ..) => {
            uniform && same(operands) && divides(*length) && compares(comparator)
        }
        (Op::Merge { length, comparator, .. }, [inputs @ .., width], _) => {
            uniform
                && same(inputs)
                && width.element == Element::U32
                && divides(*length)
                && compares(comparator)
        }
        (Op::While { condition, body }, ..) if operands.len() >= count => {
            same(&operands[..count]) && fits(condition, operands, &predicate) && fits(body, operands, results)
        }
        (Op::Case { branches }, [index, captured @ ..], _) => {
            **index == TensorType::new(Element::I32, &[])
                && !branches.is_empty()
                && branches.iter().all(|branch| fits(branch, captured, results))
        }
        _ => false,
    }
}

fn stays_inside(view: &View, window: &TensorType, indices: &[&TensorType], whole: &TensorType) -> bool {
    let axes = window.dims.iter().zip(&view.strides).map(|(&size, &stride)| (size as i128 - 1, stride));
    let shifts = view.shifts.iter().map(|shift| (shift.max as i128, shift.stride));
    let (mut lowest, mut highest) = (i128::from(view.offset), i128::from(view.offset));
    for (last, stride) in axes.chain(shifts) {
        *(if stride < 0 { &mut lowest } else { &mut highest }) += last * i128::from(stride);
    }
    (window.element, window.dims.len(), indices.len())
        == (whole.element, view.strides.len(), view.shifts.len())
        && indices.iter().all(|index| index.element.is_integer() && index.dims == window.dims)
        && window.count() > 0
        && lowest >= 0
        && highest < whole.count() as i128
}

pub(super) fn fits(graph: &Graph, parameters: &[&TensorType], results: &[TensorType]) -> bool {
    graph.results().iter().map(|&value| graph.ty(value)).eq(results)
        && graph.nodes().all(|(_, node)| match node.op {
            Op::Parameter(index) => parameters.get(index) == Some(&&node.types[0]),
            _ => true,
        })
}
