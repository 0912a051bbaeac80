//! Computes a very large value a piece at a time, where only small results are made from it.
//!
//! ```text
//! logsumexp(x @ w)    becomes    for each few rows of x: result[rows] = logsumexp(x[rows] @ w)
//! ```
//!
//! Such a value is heavy, and the nodes that make small results from it are its sinks. Sinks that can be
//! computed at one time share a loop, and later ones compute the pieces again. So the gradient of attention
//! is one loop that recomputes the scores, and adds each piece's share to the three gradients.

mod axis;
mod cut;
mod heavy;
mod loops;
mod recipe;
mod span;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

pub use axis::Axis;
pub use cut::Cut;
pub use heavy::is_worth_recomputing;
pub use span::Span;

use super::rewrite::{NewGraph, Rewrite, rewrite};
use crate::error::Result;
use crate::ir::{Graph, Node, NodeId, Op, Tensor, Value};
use crate::target::Target;
use heavy::Heaviness;
use recipe::Recipe;

/// A value that would be computed more often than this is better stored, if it can be.
const MOST_LOOPS: usize = 4;
const MOST_SINKS_IN_A_LOOP: usize = 8;
/// How far back a loop looks for what it can compute of its inputs ahead of their turn.
const MOST_AHEAD: usize = 8;

pub fn in_pieces<'g>(graph: Cow<'g, Graph>, target: &Target) -> Result<Cow<'g, Graph>> {
    let graph = rewrite(graph, &Pieces { target, only_oversize: false })?;
    // A piece along one axis may still be too large to store.
    rewrite(graph, &Pieces { target, only_oversize: true })
}

struct Pieces<'t> {
    target: &'t Target,
    only_oversize: bool,
}

impl Rewrite for Pieces<'_> {
    /// The recipes of one loop, and which of them is the node's.
    type Match = (Rc<[Recipe]>, usize);

    fn find_all(&self, graph: &Graph) -> BTreeMap<NodeId, Self::Match> {
        let mut matches = BTreeMap::new();
        let Some(heaviness) = Heaviness::of(graph, self.target, self.only_oversize) else { return matches };
        for (region, recipes) in recipes_by_region(&heaviness) {
            let loops = share_loops(&heaviness, recipes);
            if loops.len() <= MOST_LOOPS || heaviness.is_oversize_region(region) {
                for recipes in loops.into_iter().map(Rc::<[Recipe]>::from) {
                    matches.extend(
                        recipes.iter().enumerate().map(|(number, it)| (it.sink, (recipes.clone(), number))),
                    );
                }
            }
        }
        matches
    }

    /// Each sink builds the whole loop. Equal nodes are shared, so there is one.
    fn replace<'b>(
        &self,
        (recipes, number): Self::Match,
        _: &Node,
        new: &NewGraph<'b>,
    ) -> Result<Vec<Tensor<'b>>> {
        Ok(loops::build(&recipes, new)?.swap_remove(number))
    }
}

/// For each region that need not be stored, a recipe for each sink that is still needed, in order.
fn recipes_by_region(heaviness: &Heaviness<'_>) -> FxHashMap<NodeId, Vec<Recipe>> {
    let graph = heaviness.graph;
    let (mut recipes, mut stored) = (FxHashMap::<_, Vec<_>>::default(), FxHashSet::default());
    let mut needed: FxHashSet<_> = graph.results().iter().map(|result| result.node).collect();
    stored.extend(graph.results().iter().filter_map(|&result| heaviness.region(result)));
    for (id, node) in graph.nodes().rev() {
        if !needed.contains(&id) && !node.op.has_effects() {
            continue;
        }
        let regions: Vec<_> = node.operands.iter().filter_map(|&operand| heaviness.region(operand)).collect();
        // Flash attention computes its logits itself.
        let is_sink =
            !regions.is_empty() && !heaviness.is_heavy(id) && !matches!(node.op, Op::Attention { .. });
        match is_sink.then(|| Recipe::best(heaviness, id)) {
            Some(Some(recipe)) => {
                needed.extend(recipe.inputs().map(|input| input.node));
                recipes.entry(regions[0]).or_default().push(recipe);
                continue;
            }
            Some(None) => stored.extend(regions),
            None => {}
        }
        needed.extend(node.operands.iter().map(|operand| operand.node));
    }
    recipes.retain(|region, _| !stored.contains(region));
    recipes.values_mut().for_each(|recipes| recipes.reverse());
    recipes
}

/// A sink joins an earlier one's loop if it is cut the same way, and all that it needs is there by then.
fn share_loops(heaviness: &Heaviness<'_>, recipes: Vec<Recipe>) -> Vec<Vec<Recipe>> {
    let mut loops: Vec<Vec<Recipe>> = Vec::new();
    for recipe in recipes {
        let can_take = |others: &&mut Vec<Recipe>| {
            others.len() < MOST_SINKS_IN_A_LOOP
                && others.iter().any(|other| other.shares_pieces_with(&recipe, heaviness))
                && recipe.inputs().all(|input| is_at_hand(heaviness, input, others[0].sink, MOST_AHEAD))
        };
        match loops.iter_mut().rev().take(MOST_LOOPS).find(can_take) {
            Some(others) => others.push(recipe),
            None => loops.push(vec![recipe]),
        }
    }
    loops
}

/// Whether it comes before the node, or is a few plain steps from what does.
fn is_at_hand(heaviness: &Heaviness<'_>, value: Value, before: NodeId, steps: usize) -> bool {
    let node = heaviness.graph.node(value.node);
    let is_plain = matches!(
        node.op,
        Op::Parameter(_) | Op::Splat(_) | Op::Constant(_) | Op::Iota | Op::Map(_) | Op::View(_)
    );
    let is_near = |&operand: &Value| {
        !heaviness.is_heavy(operand.node) && is_at_hand(heaviness, operand, before, steps - 1)
    };
    value.node < before || (is_plain && steps > 0 && node.operands.iter().all(is_near))
}
