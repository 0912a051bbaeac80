//! Which values share their memory with another, and which have theirs before the program starts.

use crate::ir::{Graph, Op, Value};

/// A larger splat is written by a kernel rather than kept as a constant.
const LARGEST_CONSTANT_SPLAT: u64 = 1024;

/// The value whose memory this one shares: itself, unless it is only a new shape for a stored value.
pub fn storage(graph: &Graph, mut value: Value) -> Value {
    loop {
        let kept = (*graph.op(value) == Op::Keep).then(|| graph.node(value.node).operands[0]);
        let in_memory = |&source: &Value| is_given(graph, graph.reshaped(source).unwrap_or(source));
        match graph.reshaped(value).or(kept.filter(in_memory)) {
            Some(source) => value = source,
            None => return value,
        }
    }
}

/// Whether it is in memory with no kernel having written it.
pub fn is_given(graph: &Graph, value: Value) -> bool {
    match graph.op(value) {
        Op::Parameter(_) | Op::Constant(_) => true,
        Op::Splat(_) => graph.ty(value).bytes() <= LARGEST_CONSTANT_SPLAT,
        _ => false,
    }
}
