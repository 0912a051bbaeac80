//! Computes a short stacked vector one component at a time, where its components are taken apart again.
//!
//! ```text
//! z = y + h * stack([u, v]); f(z[0], z[1])    becomes    f(y[0] + h * u, y[1] + h * v)
//! ```
//!
//! The stages of an ODE solver are then one kernel, with a thread for each instance and its state in registers.

use std::collections::BTreeMap;

use crate::compiler::pieces::Axis;
use crate::compiler::rewrite::{NewGraph, Rewrite};
use crate::error::Result;
use crate::ir::{Graph, Node, NodeId, Op, Tensor, View, element_count};

const MOST_COMPONENTS: usize = 8;

pub struct ByComponents;

/// What a node does with a stack. Each number is a dimension along which components lie.
#[derive(Clone, Copy)]
pub enum Use {
    Stacks(usize),
    Maps(usize),
    /// A view that keeps the components apart, such as a transpose: from this dimension to that.
    Moves(usize, usize),
    /// A view of just one component, which has the second number.
    Takes(usize, usize),
}

impl Use {
    /// The dimension of its result along which the components lie.
    fn stacked_dim(self) -> Option<usize> {
        match self {
            Self::Stacks(dim) | Self::Maps(dim) | Self::Moves(_, dim) => Some(dim),
            Self::Takes(..) => None,
        }
    }
}

impl Rewrite for ByComponents {
    type Match = Use;

    fn find_all(&self, graph: &Graph) -> BTreeMap<NodeId, Use> {
        let uses = uses(graph);
        let is_stacked = |index: usize| uses[index].and_then(Use::stacked_dim).is_some();
        let mut is_apart: Vec<_> = uses.iter().map(|it| matches!(it, Some(Use::Takes(..)))).collect();
        for (id, node) in graph.nodes().rev() {
            if is_apart[id.index()] && !matches!(uses[id.index()], Some(Use::Stacks(_))) {
                node.operands.iter().for_each(|it| is_apart[it.node.index()] |= is_stacked(it.node.index()));
            }
        }
        // What follows them is done by components too, or each element would choose among the stacks.
        let mut matches = BTreeMap::new();
        for (id, node) in graph.nodes() {
            if let Some(found) = uses[id.index()].filter(|it| !matches!(it, Use::Stacks(_))) {
                let follows =
                    node.operands.iter().any(|it| is_apart[it.node.index()] && is_stacked(it.node.index()));
                is_apart[id.index()] |= follows;
                matches.extend(is_apart[id.index()].then_some((id, found)));
            }
        }
        matches
    }

    fn replace<'b>(&self, found: Use, node: &Node, new: &NewGraph<'b>) -> Result<Vec<Tensor<'b>>> {
        let (operands, dims) = (new.tensors(&node.operands), &node.types[0].dims);
        let stack = |dim: usize, component: &dyn Fn(usize) -> Result<Tensor<'b>>| {
            new.builder.concatenate(&(0..dims[dim]).map(component).collect::<Result<Vec<_>>>()?, dim)
        };
        let made = match (found, &node.op) {
            (Use::Maps(dim), &Op::Map(op)) => stack(dim, &|number| {
                let parts = operands.iter().map(|operand| operand.component(dim, number));
                new.builder.map(op, &parts.collect::<Result<Vec<_>>>()?)
            }),
            (Use::Moves(from, to), Op::View(view)) => stack(to, &|number| {
                let (mut view, mut dims) = (view.clone(), dims.clone());
                view.offset += number as i64 * view.strides[to];
                (view.strides[to], dims[to]) = (0, 1);
                view_of_component(operands[0], from, number, &view, &dims)
            }),
            (Use::Takes(dim, number), Op::View(view)) => {
                view_of_component(operands[0], dim, number, view, dims)
            }
            _ => unreachable!("{node} was not matched"),
        };
        Ok(vec![made?])
    }
}

fn view_of_component<'b>(
    stack: Tensor<'b>,
    dim: usize,
    number: usize,
    view: &View,
    dims: &[usize],
) -> Result<Tensor<'b>> {
    let (part, view) = (stack.component(dim, number)?, Axis::of(&stack.dims(), dim).narrow(view, number, 1));
    let is_whole = view.offset == 0 && view.is_contiguous(dims) && part.count() == element_count(dims);
    if is_whole { part.reshape(dims) } else { part.view(&view, dims, Vec::new()) }
}

fn uses(graph: &Graph) -> Vec<Option<Use>> {
    let mut uses: Vec<Option<Use>> = Vec::new();
    for (_, node) in graph.nodes() {
        let stacked = node.operands.iter().find_map(|operand| uses[operand.node.index()]?.stacked_dim());
        uses.push(match (&node.op, &node.operands[..]) {
            (&Op::Concatenate { axis }, parts) => (parts.len() == node.types[0].dims[axis]
                && parts.len() <= MOST_COMPONENTS)
                .then_some(Use::Stacks(axis)),
            (Op::Map(_), _) => stacked.map(Use::Maps),
            (Op::View(view), &[source]) => {
                stacked.and_then(|dim| use_by_view(view, &node.types[0].dims, &graph.ty(source).dims, dim))
            }
            _ => None,
        });
    }
    uses
}

fn use_by_view(view: &View, dims: &[usize], source: &[usize], from: usize) -> Option<Use> {
    let axis = Axis::of(source, from);
    let to = (0..dims.len()).find(|&dim| (dims[dim], view.strides[dim]) == (axis.size, axis.inner as i64));
    let others = (0..dims.len()).filter(|&dim| Some(dim) != to).map(|dim| (dims[dim] - 1, view.strides[dim]));
    match (axis.reach(view.offset, others)?, to) {
        ((0, 0), Some(to)) => Some(Use::Moves(from, to)),
        ((first, last), None) if first == last => Some(Use::Takes(from, first)),
        _ => None,
    }
}
