//! Adds tensors that are mostly zeros by their other elements alone. The gradient of indexing is such a sum.
//!
//! ```text
//! pad(a, 0, 2) + pad(b, 1, 1) + pad(c, 2, 0)    becomes    concatenate(a, b, c)
//! total + update(zeros, a, i)                   becomes    update(total, total[i] + a, i)
//! total + scatter_add(zeros, i, a)              becomes    scatter_add(total, i, a)
//! ```
//!
//! Terms that overlap may be added in another order, and a -0 that nothing is added to stays -0.

use std::collections::BTreeMap;

use crate::compiler::rewrite::{NewGraph, Rewrite};
use crate::error::Result;
use crate::ir::{Binary, Collisions, Graph, Node, NodeId, Op, ScalarOp, Tensor, Value, View};

/// A term is sparse if it has at most one element in this many.
const SPARSITY: usize = 4;
/// Fewer paddings than this are cheap to add as they are, in one fused kernel.
const LEAST_PADDINGS: usize = 6;

pub struct SparseSums;

#[derive(Default)]
pub struct Terms {
    dense: Vec<Value>,
    /// The paddings of each frame.
    paddings: Vec<(Frame, Vec<Value>)>,
    /// Updates of zeros, and scatters into them.
    writes: Vec<Value>,
}

/// What paddings must share to be joined.
#[derive(PartialEq)]
struct Frame {
    dims: Vec<usize>,
    steps: Vec<usize>,
    /// The view through which the sum reads them, as in the gradient of `x.T[i]`.
    view: Option<View>,
}

impl Rewrite for SparseSums {
    type Match = Terms;

    fn find_all(&self, graph: &Graph) -> BTreeMap<NodeId, Terms> {
        let (readers, mut matches) = (graph.reader_counts(), BTreeMap::new());
        let is_sum = |id: NodeId| graph.node(id).op == Op::Map(ScalarOp::Binary(Binary::Add));
        let mut is_partial_sum = vec![false; readers.len()];
        for (id, node) in graph.nodes().rev() {
            if !is_sum(id) || is_partial_sum[id.index()] {
                continue;
            }
            let (mut terms, mut waiting) = (Terms::default(), vec![node.operands[1], node.operands[0]]);
            while let Some(value) = waiting.pop() {
                if is_sum(value.node) && readers[value.node.index()] == 1 {
                    is_partial_sum[value.node.index()] = true;
                    waiting.extend(graph.node(value.node).operands.iter().rev());
                } else {
                    terms.add(graph, &readers, value);
                }
            }
            for (_, paddings) in terms.paddings.extract_if(.., |it| it.1.len() < LEAST_PADDINGS) {
                terms.dense.extend(paddings);
            }
            if !terms.paddings.is_empty() || !terms.writes.is_empty() {
                matches.insert(id, terms);
            }
        }
        matches
    }

    fn replace<'b>(&self, terms: Terms, node: &Node, new: &NewGraph<'b>) -> Result<Vec<Tensor<'b>>> {
        let (ty, mut addends) = (&node.types[0], new.tensors(&terms.dense));
        for (Frame { dims, steps, view }, paddings) in &terms.paddings {
            // An axis that is padded between its elements is two: the multiples of the step, and what is left.
            let split = |whole: &[usize]| -> Vec<_> {
                whole.iter().zip(steps).flat_map(|(size, step)| [size / step, size % step]).collect()
            };
            let block = |&term: &Value| {
                let padding = new.old.node(behind_view(new.old, term).0.node);
                let Op::Pad { low, .. } = &padding.op else { unreachable!("{padding} is not a padding") };
                let part = new.tensor(padding.operands[0]);
                let dims: Vec<_> = part.dims().into_iter().flat_map(|size| [size, 1]).collect();
                Ok(Block { corner: split(low), tensor: part.reshape(&dims)? })
            };
            let room: Vec<_> =
                dims.iter().zip(steps).flat_map(|(size, &step)| [size.div_ceil(step), step]).collect();
            let whole = assemble(paddings.iter().map(block).collect::<Result<_>>()?, &room, 0)?;
            let rounded: Vec<_> = room.chunks(2).map(|it| it[0] * it[1]).collect();
            let whole = whole.reshape(&rounded)?.slice(&vec![0; dims.len()], dims, &vec![1; dims.len()])?;
            addends.push(view.as_ref().map_or(Ok(whole), |view| whole.view(view, &ty.dims, Vec::new()))?);
        }
        let mut total = sum(addends).map_or_else(|| new.builder.full(ty.element, &ty.dims, 0.0), Ok)?;
        for write in terms.writes {
            let write = new.old.node(behind_view(new.old, write).0.node);
            let mut operands = new.tensors(&write.operands);
            operands[0] = total.reshape(&write.types[0].dims)?;
            if let Op::Update(view) = &write.op {
                operands[1] =
                    operands[0].view(view, &operands[1].dims(), operands[2..].to_vec())? + operands[1];
            }
            total = new.builder.node(write.op.clone(), &operands, write.types.clone())?[0];
        }
        Ok(vec![total])
    }
}

impl Terms {
    fn add(&mut self, graph: &Graph, readers: &[usize], term: Value) {
        let (value, view) = behind_view(graph, term);
        let (node, ty) = (graph.node(value.node), graph.ty(value));
        let is_zero = |operand: usize| *graph.op(node.operands[operand]) == Op::Splat(0);
        let is_sparse = |operand: usize| SPARSITY * graph.ty(node.operands[operand]).count() <= ty.count();
        let is_private = (view.is_none() || graph.reshaped(term).is_some())
            && [term, value].iter().all(|it| readers[it.node.index()] == 1);
        match &node.op {
            Op::Pad { step, .. } if is_zero(1) && is_sparse(0) => {
                // A step means nothing for a single element.
                let sizes = &graph.ty(node.operands[0]).dims;
                let steps = step.iter().zip(sizes).map(|(&step, &size)| if size > 1 { step } else { 1 });
                let frame = Frame { dims: ty.dims.clone(), steps: steps.collect(), view: view.cloned() };
                match self.paddings.iter_mut().find(|known| known.0 == frame) {
                    Some((_, paddings)) => paddings.push(term),
                    None => self.paddings.push((frame, vec![term])),
                }
            }
            Op::Update(_) if is_private && is_zero(0) && is_sparse(1) => self.writes.push(term),
            // In a narrow float, many small updates would each be lost beside a large total.
            Op::Scatter { collisions, combiner }
                if is_private
                    && is_zero(0)
                    && is_sparse(1)
                    && combiner.as_commutative_op() == Some(Binary::Add)
                    && (ty.element == ty.element.widened() || *collisions == Collisions::None) =>
            {
                self.writes.push(term)
            }
            _ => self.dense.push(term),
        }
    }
}

/// The source of a view that has all of its elements, or else the value itself.
fn behind_view(graph: &Graph, value: Value) -> (Value, Option<&View>) {
    match (graph.op(value), &graph.node(value.node).operands[..]) {
        (Op::View(view), &[source]) if graph.ty(source).count() == graph.ty(value).count() => {
            (source, Some(view))
        }
        _ => (value, None),
    }
}

/// A term's elements, and where in the sum they start.
struct Block<'b> {
    corner: Vec<usize>,
    tensor: Tensor<'b>,
}

/// The sum of blocks that all cover the same part of the earlier axes. It has the room's size along the others.
fn assemble<'b>(blocks: Vec<Block<'b>>, room: &[usize], axis: usize) -> Result<Tensor<'b>> {
    let (builder, element) = (blocks[0].tensor.builder(), blocks[0].tensor.element());
    let total = |addends| sum(addends).unwrap_or_else(|| unreachable!("there is a block"));
    if axis == room.len() {
        return Ok(total(blocks.into_iter().map(|block| block.tensor).collect()));
    }
    let mut slabs = BTreeMap::<_, Vec<_>>::new();
    for block in blocks {
        slabs.entry((block.corner[axis], block.tensor.dims()[axis])).or_default().push(block);
    }
    // Slabs that overlap go in different layers, each of which has where it ends so far, and its parts.
    let mut layers: Vec<(usize, Vec<Tensor<'b>>)> = Vec::new();
    for ((start, size), blocks) in slabs {
        let slab = assemble(blocks, room, axis + 1)?;
        let free = layers.iter().position(|layer| layer.0 <= start).unwrap_or(layers.len());
        layers.resize_with(layers.len().max(free + 1), Default::default);
        let (end, parts) = &mut layers[free];
        parts.push(slab.pad_axis(builder.scalar(element, 0.0), axis, (start - *end) as i64, 0)?);
        *end = start + size;
    }
    let join = |(end, parts): (usize, Vec<Tensor<'b>>)| {
        builder.concatenate(&parts, axis)?.pad_axis(
            builder.scalar(element, 0.0),
            axis,
            0,
            (room[axis] - end) as i64,
        )
    };
    Ok(total(layers.into_iter().map(join).collect::<Result<_>>()?))
}

fn sum(addends: Vec<Tensor<'_>>) -> Option<Tensor<'_>> {
    addends.into_iter().reduce(|total, addend| total + addend)
}
