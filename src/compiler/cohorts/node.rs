//! How a cohort's piece of one node is made, for the operations that [`Cut`] does not know.

use super::loops::SplitLoop;
use super::split::{Piece, Split, axes_of_size};
use crate::compiler::pieces::{Axis, Cut};
use crate::ir::linear_algebra::LinearAlgebra;
use crate::ir::{Binary, Graph, Node, Op, ScalarOp, TensorType, Value};

/// One way to compute pieces of a node's results from pieces of its operands.
pub struct Way<'g> {
    /// The numbers of the results that it makes and of the operands that it needs, each with the piece.
    pub results: Vec<(usize, Piece)>,
    pub operands: Vec<(usize, Piece)>,
    pub form: Form<'g>,
}

pub enum Form<'g> {
    Cut(Cut),
    /// The same operation on fewer lines, as for a sort or a scan.
    Lines,
    /// The routine, with the axis as one of its batch.
    Routine(LinearAlgebra, Axis),
    Scatter,
    Loop(Box<SplitLoop<'g>>),
    Case(Vec<Split<'g>>),
}

impl Way<'_> {
    /// For a node that is no parameter, loop or branch. `fixed` says of each operand whether it is the same
    /// on every trip.
    pub fn of(graph: &Graph, node: &Node, result: usize, piece: Piece, fixed: &[bool]) -> Option<Self> {
        let Some(axis) = piece else { return Some(Self::cut(node, Cut::whole(node))) };
        let lines = |length: usize, inner: usize| {
            let all = |count| (0..count).map(|number| (number, piece)).collect();
            let (dim, _) = axis.within(&[node.types[0].count() / (length * inner), length, inner])?;
            let (results, operands) = (all(node.types.len()), all(node.operands.len()));
            (dim != 1).then_some(Self { results, operands, form: Form::Lines })
        };
        let cut = match node.op {
            Op::Keep => return lines(1, 1),
            Op::Sort { length, .. } => return lines(length, 1),
            Op::Scan { length, inner, .. } => return lines(length, inner),
            Op::LinearAlgebra(routine) => return Self::routine(graph, node, routine, result, axis),
            Op::Scatter { .. } => return Self::scatter(graph, node, axis),
            Op::Update(_) => axes_of_size(&graph.ty(node.operands[1]).dims, axis.size)
                .find_map(|window| Cut::of_update(graph, node, axis, window)),
            Op::View(_) if !fixed[0] => Cut::of_result(graph, node, axis, true),
            _ => Cut::of_result(graph, node, axis, false),
        };
        cut.map(|cut| Self::cut(node, cut))
    }

    fn cut(node: &Node, cut: Cut) -> Self {
        let results = (0..node.types.len()).map(|result| (result, cut.result)).collect();
        Self { results, operands: cut.operands.iter().copied().enumerate().collect(), form: Form::Cut(cut) }
    }

    fn routine(
        graph: &Graph,
        node: &Node,
        routine: LinearAlgebra,
        result: usize,
        axis: Axis,
    ) -> Option<Self> {
        let (0, part) = axis.within(&node.types[result].dims)? else { return None };
        // A panel's first row is a scalar.
        let piece = |ty: &TensorType| (!ty.dims.is_empty()).then(|| part.in_whole(&ty.dims, 0));
        Some(Self {
            results: node.types.iter().map(piece).enumerate().collect(),
            operands: node.operands.iter().map(|&operand| piece(graph.ty(operand))).enumerate().collect(),
            form: Form::Routine(routine, part),
        })
    }

    /// The axis must be a dimension that the windows, or their batch, cover whole: no index then moves along it.
    fn scatter(graph: &Graph, node: &Node, axis: Axis) -> Option<Self> {
        let (count, destination) = (node.types.len(), &node.types[0]);
        Axis::all_of(&destination.dims).find(|&dimension| dimension == axis)?;
        let offsets = graph.node(offsets_in_windows(graph, node.operands[count]).node);
        let (Op::View(view), &[source]) = (&offsets.op, &offsets.operands[..]) else { return None };
        (*graph.op(source) == Op::Iota && graph.ty(source).count() == destination.count()).then_some(())?;
        let dims = &offsets.types[0].dims;
        let dim =
            (0..dims.len()).find(|&dim| (dims[dim], view.strides[dim]) == (axis.size, axis.inner as i64))?;
        let window = Axis { inner: 1, ..axis }.in_whole(dims, dim);
        let operands = (0..node.operands.len()).map(|at| (at, Some(if at < count { axis } else { window })));
        let results = (0..count).map(|result| (result, Some(axis))).collect();
        Some(Self { results, operands: operands.collect(), form: Form::Scatter })
    }
}

/// `Builder::scatter` makes the positions `where(is_outside, -1, start + offsets)`.
fn offsets_in_windows(graph: &Graph, positions: Value) -> Value {
    let last_operand_of = |op: ScalarOp, value: Value| {
        let node = graph.node(value.node);
        if node.op == Op::Map(op) { node.operands[node.operands.len() - 1] } else { value }
    };
    last_operand_of(ScalarOp::Binary(Binary::Add), last_operand_of(ScalarOp::Select, positions))
}
