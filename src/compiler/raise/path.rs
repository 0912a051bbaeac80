//! Follows one element of a tensor back through the graph, and remembers the views on the way.

use rustc_hash::FxHashSet;

use crate::compiler::rewrite::NewGraph;
use crate::error::Result;
use crate::index::access::{Entry, access, behind_static_views};
use crate::index::{Index, IndexId};
use crate::ir::{Element, Graph, Node, NodeId, Op, ScalarOp, Tensor, Value};

#[derive(Clone)]
pub struct Path<'a> {
    pub graph: &'a Graph,
    pub value: Value,
    pub at: Index<'a>,
    /// The first is nearest to where the path started.
    views: Vec<NodeId>,
    /// The narrowest type on the way.
    pub rounding: Element,
}

/// A value, and the views that bring its elements to where a path started.
#[derive(Clone)]
pub struct Viewed {
    value: Value,
    views: Vec<NodeId>,
}

pub fn is_softmax_type(element: Element) -> bool {
    matches!(element, Element::F32 | Element::F16 | Element::BF16)
}

impl<'a> Path<'a> {
    pub fn new(graph: &'a Graph, value: Value, at: Index<'a>) -> Self {
        Self { graph, value, at, views: Vec::new(), rounding: graph.ty(value).element }
    }

    pub fn node(&self) -> &'a Node {
        self.graph.node(self.value.node)
    }

    pub fn element(&self) -> Element {
        self.graph.ty(self.value).element
    }

    /// Equal for paths that have come to the same element.
    pub fn end(&self) -> (Value, IndexId) {
        (self.value, self.at.id)
    }

    pub fn viewed(&self) -> Viewed {
        Viewed { value: self.value, views: self.views.clone() }
    }

    pub fn past_views(&self) -> Self {
        self.past(|_, _| false)
    }

    /// Past views, and conversions between f32 and the 16-bit floats.
    pub fn past_roundings(&self) -> Self {
        self.past(|from, to| is_softmax_type(from) && is_softmax_type(to))
    }

    /// Past views, and the conversions between these types.
    pub fn past(&self, skips: impl Fn(Element, Element) -> bool) -> Self {
        let mut path = self.clone();
        loop {
            let node = path.node();
            match &node.op {
                Op::View(view) if view.shifts.is_empty() => {
                    path.views.push(path.value.node);
                    path.at = behind_static_views(self.graph, Entry { value: path.value, at: path.at }).at;
                }
                &Op::Map(ScalarOp::Convert(to)) if skips(self.graph.ty(node.operands[0]).element, to) => {}
                _ => return path,
            }
            path = path.to_operand(0);
        }
    }

    /// If it has come to this elementwise operation.
    pub fn operands<const N: usize>(&self, op: ScalarOp) -> Option<[Self; N]> {
        (self.node().op == Op::Map(op)).then(|| std::array::from_fn(|index| self.to_operand(index)))
    }

    /// The number, if it has come to a constant float.
    pub fn as_number(&self) -> Option<f64> {
        match (&self.node().op, self.element()) {
            (&Op::Splat(bits), Element::Float(format)) => Some(format.decode(bits)),
            _ => None,
        }
    }

    /// The element of a product of this size that it is an elementwise function of.
    pub fn product(&self, count: usize) -> Option<Entry<'a>> {
        let (mut seen, mut waiting) = (FxHashSet::default(), vec![Entry { value: self.value, at: self.at }]);
        while let Some(entry @ Entry { value, at }) = waiting.pop() {
            let node = self.graph.node(value.node);
            match node.op {
                _ if node.types[0].count() < count || !seen.insert(value) => {}
                Op::Matmul(_) if node.types[0].count() == count => return Some(entry),
                Op::Map(_) | Op::View(_) | Op::Pad { .. } | Op::Concatenate { .. } => {
                    let access = access(self.graph, node, at);
                    waiting.extend(access.operands.into_iter().map(|it| it.0).chain(access.indices).rev());
                }
                _ => {}
            }
        }
        None
    }

    fn to_operand(&self, index: usize) -> Self {
        let value = self.node().operands[index];
        let element = self.graph.ty(value).element;
        let rounding =
            if element.is_float() && element.bits() < self.rounding.bits() { element } else { self.rounding };
        Self { value, rounding, ..self.clone() }
    }
}

impl Viewed {
    pub fn tensor<'b>(&self, new: &NewGraph<'b>) -> Result<Tensor<'b>> {
        self.in_place_of_value(new.tensor(self.value), new)
    }

    /// The same views of another tensor of the value's size.
    pub fn in_place_of_value<'b>(&self, tensor: Tensor<'b>, new: &NewGraph<'b>) -> Result<Tensor<'b>> {
        self.views.iter().rev().try_fold(tensor, |source, &id| {
            let node = new.old.node(id);
            let Op::View(view) = &node.op else { unreachable!("{node} is not a view") };
            source.view(view, &node.types[0].dims, Vec::new())
        })
    }
}
