//! Proves that a trip leaves alone the instances that have finished, as in the loops that `vmap` writes:
//!
//! ```text
//! while any(pending(x)): x = where(pending(x), f(x), x)
//! ```

use crate::ir::{Binary, Graph, Op, ScalarOp, Value};

/// The tensor of which the condition asks whether any element holds.
pub fn pending_instances(condition: &Graph) -> Option<Value> {
    let result = condition.results()[0];
    let node = condition.node(condition.reshaped(result).unwrap_or(result).node);
    let (Op::Reduce { combiner, .. }, &[pending, identity]) = (&node.op, &node.operands[..]) else {
        return None;
    };
    let is_any = combiner.as_commutative_op() == Some(Binary::Or) && *condition.op(identity) == Op::Splat(0);
    is_any.then(|| condition.reshaped(pending).unwrap_or(pending))
}

/// Whether each part of the state is what it was, after a trip on which no instance is pending.
pub fn frozen_parts(condition: &Graph, pending: Value, body: &Graph) -> Vec<bool> {
    let (wanted, digests) = (condition.node_digests()[pending.node.index()], body.node_digests());
    let is_pending = |mut value: Value| {
        while digests[value.node.index()] != wanted && matches!(body.op(value), Op::View(_)) {
            value = body.node(value.node).operands[0];
        }
        digests[value.node.index()] == wanted && value.result == pending.result
    };
    let is_frozen = |(part, result): (usize, &Value)| {
        let node = body.node(result.node);
        node.op == Op::Map(ScalarOp::Select)
            && is_pending(node.operands[0])
            && *body.op(node.operands[2]) == Op::Parameter(part)
    };
    body.results().iter().enumerate().map(is_frozen).collect()
}
