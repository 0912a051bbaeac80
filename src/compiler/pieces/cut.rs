//! How one node is cut: which pieces of its operands a piece of it needs, and how it is made from them.
//!
//! Some rows of `a @ b` need those rows of `a` and all of `b`. Some depth of it needs that depth of both, and
//! gives a term of the whole result.

use super::axis::Axis;
use super::span::Span;
use crate::error::Result;
use crate::ir::{Builder, Graph, MatmulShape, Node, Op, Tensor, TensorType, View};

/// A product's or a reduction's tensors, by the extents that they have: batch, rows, columns and depth.
const DEPTH: usize = 3;
const PRODUCT: [&[usize]; 3] = [&[0, 1, 2], &[0, 1, DEPTH], &[0, DEPTH, 2]];
const REDUCTION: [&[usize]; 2] = [&[1], &[1, DEPTH]];

#[derive(Clone, Debug)]
pub struct Cut {
    /// `None` where a piece has the whole size: a term of a sum, or all of a value.
    pub result: Option<Axis>,
    pub operands: Vec<Option<Axis>>,
    form: Form,
}

#[derive(Clone, Debug)]
enum Form {
    Whole,
    Elementwise,
    /// Along a part of this extent, or of this dimension of a pad or a concatenation.
    Along(usize, Axis),
    /// The view with dimensions of which the one with this number is the axis.
    View(View, Vec<usize>, usize),
}

impl Cut {
    pub fn whole(node: &Node) -> Self {
        Self { result: None, operands: vec![None; node.operands.len()], form: Form::Whole }
    }

    /// Along an axis of its result. With `cuts_source`, a view takes a piece of its source too.
    pub fn of_result(graph: &Graph, node: &Node, axis: Axis, cuts_source: bool) -> Option<Self> {
        let (result, dims) = (Some(axis), &node.types[0].dims);
        match &node.op {
            Op::Splat(_) | Op::Map(_) => {
                Some(Self { result, operands: vec![result; node.operands.len()], form: Form::Elementwise })
            }
            Op::Matmul(_) | Op::Reduce { .. } => Self::of_contraction(node, 0, axis),
            Op::View(view) => {
                let source = cuts_source.then(|| graph.ty(node.operands[0]).count());
                Self::of_view(view, dims, axis, source)
            }
            Op::Pad { .. } | Op::Concatenate { .. } => {
                let (dim, part) = axis.within(dims)?;
                let of_operand = |dims: &[usize]| (!dims.is_empty()).then(|| part.in_whole(dims, dim));
                let operands =
                    node.operands.iter().map(|&operand| of_operand(&graph.ty(operand).dims)).collect();
                let is_untouched = graph.ty(node.operands[0]).dims[dim] == dims[dim];
                is_untouched.then_some(Self { result, operands, form: Form::Along(dim, part) })
            }
            _ => None,
        }
    }

    /// A product or a reduction, along an axis of its result, which is tensor zero, or of an operand.
    pub fn of_contraction(node: &Node, tensor: usize, axis: Axis) -> Option<Self> {
        let extents = extents(node)?;
        let is_product = matches!(node.op, Op::Matmul(_));
        let layout = |tensor: usize| match tensor {
            _ if is_product => PRODUCT[tensor],
            _ if tensor <= node.types.len() => REDUCTION[tensor.min(1)],
            _ => &[],
        };
        let dims = |tensor: usize| layout(tensor).iter().map(|&extent| extents[extent]).collect::<Vec<_>>();
        let (dim, part) = axis.within(&dims(tensor))?;
        let extent = layout(tensor)[dim];
        let axis_of = |tensor| {
            layout(tensor).iter().position(|&it| it == extent).map(|dim| part.in_whole(&dims(tensor), dim))
        };
        // Terms that may not commute must come in order.
        let is_in_order = is_product
            || extent != DEPTH
            || part.size * part.inner == extents[DEPTH]
            || node.op.graphs()[0].as_commutative_op().is_some();
        let operands = (1..=node.operands.len()).map(axis_of).collect();
        is_in_order.then_some(Self { result: axis_of(0), operands, form: Form::Along(extent, part) })
    }

    /// An update, along an axis of its result that is the axis `window` of what it writes.
    pub fn of_update(graph: &Graph, node: &Node, axis: Axis, window: Axis) -> Option<Self> {
        let Op::Update(view) = &node.op else { return None };
        let read =
            Self::of_view(view, &graph.ty(node.operands[1]).dims, window, Some(node.types[0].count()))?;
        let operands = [&[Some(axis), Some(window)], &read.operands[1..]].concat();
        (read.operands[0] == Some(axis)).then_some(Self { result: Some(axis), operands, form: read.form })
    }

    /// Cuts a view along an axis of its result. Given `source_count`, it reads only a piece of its source.
    fn of_view(view: &View, dims: &[usize], axis: Axis, source_count: Option<usize>) -> Option<Self> {
        let mut axes: Vec<(usize, i64)> = Vec::new();
        for (&size, &stride) in dims.iter().zip(&view.strides).filter(|axis| *axis.0 > 1) {
            match axes.last_mut() {
                Some(outer) if outer.1 == stride * size as i64 => *outer = (outer.0 * size, stride),
                _ => axes.push((size, stride)),
            }
        }
        let (dim, part) = axis.within(&axes.iter().map(|axis| axis.0).collect::<Vec<_>>())?;
        let (size, stride) = axes[dim];
        let [outer, _, inner] = part.dims(size, 0);
        let stride_of_axis = stride * inner as i64;
        axes.splice(
            dim..=dim,
            [(outer, stride_of_axis * axis.size as i64), (axis.size, stride_of_axis), (inner, stride)],
        );
        let (dims, strides): (Vec<_>, _) = axes.into_iter().unzip();
        let (view, dim) = (View { strides, ..view.clone() }, dim + 1);

        let mut operands = vec![Some(axis); 1 + view.shifts.len()];
        operands[0] = None;
        if let Some(count) = source_count.filter(|_| stride != 0) {
            let source = Axis { size: axis.size, inner: usize::try_from(stride_of_axis).ok()? };
            source.within(&[count])?;
            let others = steps(&view, &dims).enumerate().filter(|step| step.0 != dim).map(|step| step.1);
            operands[0] = Some(source).filter(|source| source.reach(view.offset, others) == Some((0, 0)));
            operands[0]?;
        }
        Some(Self { result: Some(axis), operands, form: Form::View(view, dims, dim) })
    }

    /// The node's piece, from those of its operands.
    pub fn build<'b>(
        &self,
        builder: &'b Builder,
        node: &Node,
        operands: &[Tensor<'b>],
        span: Span<'b>,
    ) -> Result<Vec<Tensor<'b>>> {
        let of_piece = |ty: &TensorType| match self.result {
            Some(axis) => TensorType::new(ty.element, &axis.dims(ty.count(), span.length)),
            None => ty.clone(),
        };
        let types: Vec<_> = node.types.iter().map(of_piece).collect();
        let piece = match &self.form {
            Form::Whole | Form::Elementwise => return builder.node(node.op.clone(), operands, types),
            Form::View(view, dims, dim) => self.build_view(node, view, dims, *dim, operands, span)?,
            &Form::Along(dim, part) => {
                let shortened = |dims: &[usize]| {
                    let each = dims.iter().enumerate();
                    each.map(|(at, &size)| if at == dim { size / part.size * span.length } else { size })
                        .collect::<Vec<_>>()
                };
                if let Some(extents) = extents(node) {
                    return builder.node(with_extents(&node.op, &shortened(&extents)), operands, types);
                }
                let ty = TensorType::new(types[0].element, &shortened(&node.types[0].dims));
                builder.node(node.op.clone(), operands, vec![ty])?[0]
            }
        };
        Ok(vec![piece.reshape(&types[0].dims)?])
    }

    /// The dimensions that a piece of this operand must have, for a pad or a concatenation. Others take any.
    pub fn operand_dims(&self, node: &Node, whole: &[usize], length: usize) -> Option<Vec<usize>> {
        let &Form::Along(dim, part) = &self.form else { return None };
        (extents(node).is_none() && !whole.is_empty()).then_some(())?;
        let mut dims = whole.to_vec();
        dims[dim] = whole[dim] / part.size * length;
        Some(dims)
    }

    fn build_view<'b>(
        &self,
        node: &Node,
        view: &View,
        dims: &[usize],
        dim: usize,
        operands: &[Tensor<'b>],
        span: Span<'b>,
    ) -> Result<Tensor<'b>> {
        let mut dims = dims.to_vec();
        dims[dim] = span.length;
        let windows = operands[1..].iter().map(|it| it.reshape(&dims)).collect::<Result<Vec<_>>>()?;
        match self.operands[0] {
            Some(axis) if matches!(node.op, Op::Update(_)) => {
                let mut view = axis.narrow(view, 0, span.length);
                view.strides.iter_mut().zip(&dims).filter(|it| *it.1 == 1).for_each(|it| *it.0 = 0);
                let (builder, ty) = (operands[0].builder(), operands[0].ty());
                Ok(builder.node(Op::Update(view), &[&operands[..1], &windows].concat(), vec![ty])?[0])
            }
            Some(source) => operands[0].view(&source.narrow(view, 0, span.length), &dims, windows),
            None => span.of_view(operands[0], view.clone(), &dims, dim, windows),
        }
    }
}

/// For each of a view's axes and shifts, its largest coordinate and its stride.
pub fn steps<'a>(view: &'a View, dims: &'a [usize]) -> impl Iterator<Item = (usize, i64)> + 'a {
    let axes = dims.iter().zip(&view.strides).map(|(&size, &stride)| (size - 1, stride));
    axes.chain(view.shifts.iter().map(|shift| (shift.max, shift.stride)))
}

fn extents(node: &Node) -> Option<[usize; 4]> {
    match node.op {
        Op::Matmul(MatmulShape { batch, rows, columns, depth }) => Some([batch, rows, columns, depth]),
        Op::Reduce { columns, .. } => Some([1, node.types[0].count(), 1, columns]),
        _ => None,
    }
}

fn with_extents(op: &Op, extents: &[usize]) -> Op {
    match (op, extents) {
        (Op::Reduce { combiner, .. }, &[.., columns]) => Op::Reduce { columns, combiner: combiner.clone() },
        (_, &[batch, rows, columns, depth]) => Op::Matmul(MatmulShape { batch, rows, columns, depth }),
        _ => unreachable!("a product has four extents"),
    }
}
