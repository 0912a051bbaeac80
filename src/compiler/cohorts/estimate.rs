//! How long a loop would take, from a dry run of the later passes.

use std::borrow::Cow;

use crate::compiler::schedule::{Item, Loop};
use crate::compiler::select::Feedback;
use crate::compiler::{bufferize, expand, fuse, order, persist, select, simplify};
use crate::ir::{Graph, TensorType};
use crate::target::{Cost, Target};

/// For a loop whose trips depend on its data.
const USUAL_TRIPS: u64 = 32;

/// `None` if it does not compile, or has a parallel loop that does not fit in one kernel.
pub fn time(graph: &Graph, parameters: &[TensorType], target: &Target, feedback: &Feedback) -> Option<Cost> {
    let graph = expand::expand(simplify::simplify(Cow::Borrowed(graph)).ok()?, target, feedback).ok()?;
    let selections = select::select(fuse::fuse(&graph), target, feedback);
    let schedule = bufferize::bufferize_alone(&order::order(&selections), parameters, target).ok()?;
    as_dispatches(&persist::persist(schedule, target, feedback).items, target)
}

fn as_dispatches(items: &[Item<'_>], target: &Target) -> Option<Cost> {
    let dispatch = target.costs.dispatch();
    let of_item = |item: &Item<'_>| match item {
        Item::Kernel(_, cost) => Some(*cost + dispatch),
        Item::Loop(it) if it.persistent.is_some() => Some(as_stages(it) + dispatch),
        Item::Loop(it) if it.is_parallel => None,
        Item::Loop(it) => {
            Some((as_dispatches(&it.condition, target)? + as_dispatches(&it.body, target)?) * trips(it))
        }
        Item::Case { branches, .. } => branches.iter().map(|branch| as_dispatches(branch, target)).sum(),
        _ => Some(dispatch),
    };
    items.iter().map(of_item).sum()
}

/// The time of a loop inside a persistent kernel.
fn as_stages(it: &Loop<'_>) -> Cost {
    (it.trip_cost + inner_loops(&it.condition) + inner_loops(&it.body)) * trips(it)
}

fn inner_loops(items: &[Item<'_>]) -> Cost {
    let of_item = |item: &Item<'_>| match item {
        Item::Loop(inner) => as_stages(inner),
        Item::Case { branches, .. } => branches.iter().map(|branch| inner_loops(branch)).sum(),
        _ => Cost::default(),
    };
    items.iter().map(of_item).sum()
}

/// How many trips run one after another. Those of a parallel loop run at once.
fn trips(it: &Loop<'_>) -> f64 {
    if it.is_parallel { 1.0 } else { it.trips.unwrap_or(USUAL_TRIPS) as f64 }
}
