//! Runs the instances of a batched loop apart, a cohort of a few at a time in each workgroup.
//!
//! ```text
//! while any(x < 9): x = where(x < 9, f(x), x)
//! parallel for each cohort c: y = x[c]; while any(y < 9): y = where(y < 9, f(y), y); x[c] = y
//! ```
//!
//! The first takes dispatches on each trip, until the slowest instance of all ends. The second is one persistent
//! kernel. Nothing here knows of `vmap`: an axis holds instances if the loop never mixes its elements.

mod build;
mod estimate;
mod frozen;
mod loops;
mod node;
mod split;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::persist::LARGEST_IN_FRAME;
use super::rewrite::{Copies, NewGraph, Rule, copy, rewrite};
use super::select::{Feedback, one_workgroup_size};
use crate::error::Result;
use crate::ir::{Builder, Graph, Node, NodeId, Op, Tensor, element_count, pick};
use crate::target::{Family, Target};
use build::Cohorts;
use loops::SplitLoop;
use split::Search;

/// With less state, one workgroup has a thread for each element anyway.
const LEAST_ELEMENTS: usize = 512;
/// Fewer instances gain too little to pay for memory: what a scan stacks is held twice, by its cohort and in
/// the result.
const LEAST_INSTANCES: usize = 8;
/// The most elements that one instance may have in a value. A larger instance fills the device by itself.
const MOST_ELEMENTS: usize = 1 << 14;
/// How many times faster cohorts must be. The estimates are rough, and cohorts add copies at the loop's ends.
const LEAST_GAIN: f64 = 1.25;
/// A loop around this one can no longer be a persistent kernel, so its other work becomes dispatches.
const DISPATCHES_AROUND: f64 = 8.0;
/// A GPU's compute unit runs some workgroups while the others wait at barriers.
const WORKGROUPS_FOR_A_GPU_UNIT: usize = 4;

pub fn in_cohorts<'g>(graph: Cow<'g, Graph>, target: &Target, feedback: &Feedback) -> Result<Cow<'g, Graph>> {
    rewrite(graph, &InCohorts { target, feedback })
}

struct InCohorts<'a> {
    target: &'a Target,
    feedback: &'a Feedback,
}

impl Rule for InCohorts<'_> {
    /// The loop's results that are read, and a graph that makes those from its operands.
    type Match = (Vec<usize>, Graph);

    fn find(&self, graph: &Graph, _: &[usize], id: NodeId) -> Option<Self::Match> {
        let node = graph.node(id);
        let Op::While { body, .. } = &node.op else { return None };
        let changing = (0..node.types.len()).filter(|&part| !body.passes_through(part));
        let elements: usize = changing.map(|part| node.types[part].count()).sum();
        (elements >= LEAST_ELEMENTS && !node.op.has_effects()).then_some(())?;

        let (read, search) = (read_results(graph, id), Search::default());
        let sizes: BTreeSet<_> = runs(&node.types[*read.first()?].dims).map(|(size, _)| size).collect();
        let (split, cohorts) = sizes.range(LEAST_INSTANCES..).copied().rev().find_map(|instances| {
            let split = guess(node, &read, instances, &search)?;
            self.cohorts(instances, split.widest()).map(|cohorts| (split, cohorts))
        })?;
        let in_cohorts =
            alone(graph, node, |builder, operands| cohorts.build(builder, &split, &read, operands)).ok()?;
        let as_it_is = alone(graph, node, |builder, operands| {
            Ok(pick(&builder.node(node.op.clone(), operands, node.types.clone())?, &read))
        })
        .ok()?;
        let types: Vec<_> = node.operands.iter().map(|&operand| graph.ty(operand).clone()).collect();
        let time = |graph: &Graph| estimate::time(graph, &types, self.target, self.feedback);
        let new_time = time(&in_cohorts)? + self.target.costs.dispatch() * DISPATCHES_AROUND;
        (new_time * LEAST_GAIN < time(&as_it_is)?).then_some((read, in_cohorts))
    }

    fn apply<'b>(
        &self,
        (read, graph): Self::Match,
        node: &Node,
        new: &NewGraph<'b>,
    ) -> Result<Vec<Tensor<'b>>> {
        let mut state = new.tensors(&node.operands);
        let copies = copy(new.builder, &graph, &state, Copies::default(), |_| true)?;
        for (part, made) in read.into_iter().zip(graph.results()) {
            state[part] = copies[&made.node][made.result as usize];
        }
        Ok(state)
    }
}

impl InCohorts<'_> {
    /// `widest` is the most elements that one instance has in a value.
    fn cohorts(&self, instances: usize, widest: usize) -> Option<Cohorts> {
        let target = self.target;
        let lanes = target.capabilities.subgroup_size().map_or(32, |size| size as usize);
        let (units, in_frame) = (target.costs.compute_units as usize, LARGEST_IN_FRAME as usize / 4);
        // Values fit in the frame, unless that leaves lanes idle where an instance has one element.
        let most =
            (in_frame / widest).max(lanes.min(8 * in_frame / widest)).min(8 * one_workgroup_size(target));
        let to_fill = (instances / units).max(lanes / widest);
        let length = 1 << most.min(to_fill).max(1).ilog2();
        let room = units * if target.family == Family::Gpu { WORKGROUPS_FOR_A_GPU_UNIT } else { 1 };
        let each = instances.div_ceil(length).div_ceil(room);
        let workgroups = instances.div_ceil(length * each);
        (workgroups > 1 && widest <= MOST_ELEMENTS).then_some(Cohorts { instances, length, workgroups, each })
    }
}

/// The results of the node that the graph reads, largest first.
fn read_results(graph: &Graph, id: NodeId) -> Vec<usize> {
    let values = graph.nodes().flat_map(|(_, node)| &node.operands).chain(graph.results());
    let read: BTreeSet<_> =
        values.filter(|value| value.node == id).map(|value| value.result as usize).collect();
    let mut read = Vec::from_iter(read);
    read.sort_by_key(|&part| Reverse(graph.node(id).types[part].count()));
    read
}

/// Finds for each result that is read an axis of this many instances. All but the largest may have none.
fn guess<'g>(node: &'g Node, read: &[usize], instances: usize, search: &Search) -> Option<SplitLoop<'g>> {
    let (fixed, mut found) = (vec![true; node.operands.len()], None::<SplitLoop<'g>>);
    for &part in read {
        let known = found.as_ref().map_or_else(BTreeMap::new, |it| it.state.clone());
        if known.contains_key(&part) {
            continue;
        }
        let axes = split::axes_of_size(&node.types[part].dims, instances).map(Some);
        found = Some(axes.chain(found.is_some().then_some(None)).find_map(|piece| {
            let mut state = known.clone();
            state.insert(part, piece);
            SplitLoop::of(node, &fixed, state, instances, search)
        })?);
    }
    found
}

/// The size of each run of neighbouring dimensions, and how many elements lie inside it.
fn runs(dims: &[usize]) -> impl Iterator<Item = (usize, usize)> {
    let ranges = (0..dims.len()).flat_map(|first| (first + 1..=dims.len()).map(move |end| first..end));
    let ranges = ranges.filter(|range| dims[range.start] > 1 && dims[range.end - 1] > 1);
    ranges.map(|range| (element_count(&dims[range.clone()]), element_count(&dims[range.end..])))
}

/// A graph whose parameters are the node's operands. Splats stay, so that trips can be counted.
fn alone(
    graph: &Graph,
    node: &Node,
    build: impl for<'b> FnOnce(&'b Builder, &[Tensor<'b>]) -> Result<Vec<Tensor<'b>>>,
) -> Result<Graph> {
    let builder = Builder::default();
    builder.locate(node.location.clone());
    let operands = node.operands.iter().enumerate().map(|(index, &operand)| {
        let op =
            if let Op::Splat(bits) = *graph.op(operand) { Op::Splat(bits) } else { Op::Parameter(index) };
        Ok(builder.node(op, &[], vec![graph.ty(operand).clone()])?[0])
    });
    builder.finish(&build(&builder, &operands.collect::<Result<Vec<_>>>()?)?)
}
