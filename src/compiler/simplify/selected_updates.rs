//! A choice between an array and an update of it is an update, and so happens in place.
//!
//! ```text
//! where(c, x.at[i].set(u), x)    becomes    x.at[i].set(where(c, u, x[i]))
//! ```
//!
//! `vmap` writes every branch and every loop's state that way.

use crate::compiler::rewrite::{NewGraph, Rule};
use crate::error::Result;
use crate::ir::{Collisions, Graph, Node, NodeId, Op, ScalarOp, Tensor};

pub struct SelectTheWindow;

impl Rule for SelectTheWindow {
    /// Which operand of the select has the updates, and those, last first.
    type Match = (usize, Vec<NodeId>);

    fn find(&self, graph: &Graph, readers: &[usize], id: NodeId) -> Option<Self::Match> {
        let node = graph.node(id);
        (node.op == Op::Map(ScalarOp::Select)).then_some(())?;
        [(1, 2), (2, 1)].into_iter().find_map(|(updated, original)| {
            let (mut value, mut updates) = (node.operands[updated], Vec::new());
            while value != node.operands[original] {
                let &[destination] = graph.node(value.node).destinations() else { return None };
                (readers[value.node.index()] == 1).then(|| updates.push(value.node))?;
                value = destination;
            }
            Some((updated, updates))
        })
    }

    fn apply<'b>(
        &self,
        (updated, updates): Self::Match,
        node: &Node,
        new: &NewGraph<'b>,
    ) -> Result<Vec<Tensor<'b>>> {
        let (condition, original) = (new.tensor(node.operands[0]), new.tensor(node.operands[3 - updated]));
        let choose = |condition: Tensor<'b>, changed, kept| match updated {
            1 => condition.select(changed, kept),
            _ => condition.select(kept, changed),
        };
        let layout = condition.layout();
        let is_uniform = layout.strides.iter().all(|&stride| stride == 0);
        let mut result = original;
        for update in updates.into_iter().rev().map(|id| new.old.node(id)) {
            let (mut op, mut operands) = (update.op.clone(), new.tensors(&update.operands));
            let (dims, uniform) = (operands[1].dims(), || layout.restride(&[], Vec::new()));
            operands[0] = result;
            match &mut op {
                Op::Update(view) => {
                    let window = |whole: Tensor<'b>| whole.view(view, &dims, operands[2..].to_vec());
                    operands[1] = choose(
                        if is_uniform { uniform() } else { window(condition) }?,
                        operands[1],
                        window(result)?,
                    );
                }
                Op::Scatter { collisions, .. } => {
                    let (positions, dropped) = (operands[1], operands[1].full_like(-1.0));
                    let there = if is_uniform { uniform() } else { condition.at_positions(positions) }?;
                    operands[1] = choose(there, positions, dropped);
                    if !is_uniform && matches!(collisions, Collisions::Rows { .. }) {
                        *collisions = Collisions::Any;
                    }
                }
                _ => unreachable!("{update} has no destination"),
            }
            result = new.builder.node(op, &operands, update.types.clone())?[0];
        }
        Ok(vec![result])
    }
}
