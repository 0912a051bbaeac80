//! What can be known about a loop before it runs.

use crate::ir::{Binary, Comparison, Graph, Node, Op, ScalarOp, Value};

/// The number of trips, when a counter goes from one constant to another in constant steps.
pub fn trip_count(graph: &Graph, node: &Node, condition: &Graph, body: &Graph) -> Option<u64> {
    let test = condition.node(condition.results()[0].node);
    let Op::Map(ScalarOp::Compare { comparison: comparison @ (Comparison::Lt | Comparison::Le), .. }) =
        test.op
    else {
        return None;
    };
    let &Op::Parameter(counter) = condition.op(test.operands[0]) else { return None };
    let element = condition.ty(test.operands[0]).element;
    let initial = |index: usize| {
        if let Op::Splat(bits) = graph.op(node.operands[index]) { Some(element.integer(*bits)) } else { None }
    };
    let constant = |inner: &Graph, value: Value| match *inner.op(value) {
        Op::Splat(bits) => Some(element.integer(bits)),
        Op::Parameter(index) if body.passes_through(index) => initial(index),
        _ => None,
    };

    let advance = body.node(body.results().get(counter)?.node);
    let counts = advance.op == Op::Map(ScalarOp::Binary(Binary::Add))
        && *body.op(advance.operands[0]) == Op::Parameter(counter);
    if !counts || !element.is_integer() || condition.has_effects() {
        return None;
    }
    let (start, step) = (initial(counter)?, constant(body, advance.operands[1]).filter(|&step| step > 0)?);
    let end = constant(condition, test.operands[1])? + i128::from(comparison == Comparison::Le);
    let trips = ((end - start).max(0) + step - 1) / step;
    let last = start + trips * step;
    (element.integer(last as u64) == last).then_some(trips as u64)
}
