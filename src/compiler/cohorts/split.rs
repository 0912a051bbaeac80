//! Follows a graph back from its results, to find which piece of each value one cohort needs.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use super::loops::SplitLoop;
use super::node::{Form, Way};
use crate::compiler::pieces::Axis;
use crate::ir::{Graph, Node, NodeId, Op, Value};

/// Nested loops are searched again for each guess, so the search has an end.
const MOST_VISITS: usize = 500_000;

/// A cohort's part of this axis, or the whole value.
pub type Piece = Option<Axis>;
/// The numbers of results or of parameters, each with a piece of it.
pub type Pieces = BTreeSet<(usize, Piece)>;

/// Counts the nodes visited in all guesses for one loop.
#[derive(Default)]
pub struct Search {
    visits: Cell<usize>,
}

/// A graph as one cohort computes it: how each needed node is made, and which pieces of the parameters that
/// takes. A piece of a fixed value, which no trip of any loop changes, may be sliced from its whole.
pub struct Split<'g> {
    pub graph: &'g Graph,
    pub ways: BTreeMap<NodeId, Vec<Way<'g>>>,
    pub parameters: Pieces,
}

impl<'g> Split<'g> {
    /// `fixed` says of each parameter whether it is the same on every trip.
    pub fn of(
        graph: &'g Graph,
        fixed: &[bool],
        wanted: impl IntoIterator<Item = (Value, Piece)>,
        instances: usize,
        search: &Search,
    ) -> Option<Self> {
        search.visits.update(|visits| visits + graph.nodes().len());
        (search.visits.get() <= MOST_VISITS).then_some(())?;
        let is_fixed = are_fixed(graph, fixed);
        let mut split = Self { graph, ways: BTreeMap::new(), parameters: Pieces::new() };
        let mut waiting = BTreeMap::<NodeId, Pieces>::new();
        let want = |waiting: &mut BTreeMap<NodeId, Pieces>, value: Value, piece| {
            waiting.entry(value.node).or_default().insert((value.result as usize, piece));
        };
        wanted.into_iter().for_each(|(value, piece)| want(&mut waiting, value, piece));

        while let Some((id, mut asked)) = waiting.pop_last() {
            let node = graph.node(id);
            let fixed: Vec<_> = node.operands.iter().map(|operand| is_fixed[operand.node.index()]).collect();
            if is_fixed[id.index()] {
                let is_cut =
                    |&(result, piece): &(usize, Piece)| Way::of(graph, node, result, piece, &fixed).is_some();
                asked = asked.into_iter().map(|it| if is_cut(&it) { it } else { (it.0, None) }).collect();
            }
            let ways = match &node.op {
                &Op::Parameter(index) => {
                    split.parameters.extend(asked.into_iter().map(|(_, piece)| (index, piece)));
                    continue;
                }
                Op::While { .. } | Op::Case { .. } => vec![control(node, &asked, &fixed, instances, search)?],
                _ => ways_to_make(graph, node, &asked, &fixed)?,
            };
            for &(operand, piece) in ways.iter().flat_map(|way| &way.operands) {
                want(&mut waiting, node.operands[operand], piece);
            }
            split.ways.insert(id, ways);
        }
        Some(split)
    }

    /// The most elements that one instance has in a value that is computed, rather than updated or passed on.
    pub fn widest(&self) -> usize {
        let of_way = |node: &Node, way: &Way<'_>| match (&way.form, &node.op) {
            (Form::Loop(it), _) => it.widest(),
            (Form::Case(branches), _) => branches.iter().map(Split::widest).max().unwrap_or(1),
            (_, Op::Splat(_) | Op::View(_) | Op::Update(_) | Op::Scatter { .. }) => 1,
            _ => way
                .results
                .iter()
                .filter_map(|&(at, piece)| Some(node.types[at].count() / piece?.size))
                .max()
                .unwrap_or(1),
        };
        let all = self
            .ways
            .iter()
            .flat_map(|(&id, ways)| ways.iter().map(move |way| of_way(self.graph.node(id), way)));
        all.max().unwrap_or(1).max(1)
    }
}

pub fn axes_of_size(dims: &[usize], instances: usize) -> impl Iterator<Item = Axis> {
    super::runs(dims).filter(move |&(size, _)| size == instances).map(|(size, inner)| Axis { size, inner })
}

fn are_fixed(graph: &Graph, parameters: &[bool]) -> Vec<bool> {
    let mut fixed: Vec<bool> = Vec::with_capacity(graph.nodes().len());
    for (_, node) in graph.nodes() {
        fixed.push(match node.op {
            Op::Parameter(index) => parameters[index],
            _ => node.operands.iter().all(|operand| fixed[operand.node.index()]),
        });
    }
    fixed
}

fn ways_to_make<'g>(graph: &Graph, node: &Node, asked: &Pieces, fixed: &[bool]) -> Option<Vec<Way<'g>>> {
    let mut ways: Vec<Way<'g>> = Vec::new();
    for &(result, piece) in asked {
        if !ways.iter().any(|way| way.results.contains(&(result, piece))) {
            ways.push(Way::of(graph, node, result, piece, fixed)?);
        }
    }
    Some(ways)
}

/// A loop or a branch runs once, and makes only what is asked of it.
fn control<'g>(
    node: &'g Node,
    asked: &Pieces,
    fixed: &[bool],
    instances: usize,
    search: &Search,
) -> Option<Way<'g>> {
    let results: BTreeMap<_, _> = asked.iter().copied().collect();
    (results.len() == asked.len()).then_some(())?;
    let Op::Case { branches } = &node.op else {
        let it = SplitLoop::of(node, fixed, results, instances, search)?;
        let results = Vec::from_iter(it.state.clone());
        let operands = results.iter().chain(&it.captured).copied().collect();
        return Some(Way { results, operands, form: Form::Loop(Box::new(it)) });
    };
    let branches = branches.iter().map(|branch| {
        let wanted = asked.iter().map(|&(result, piece)| (branch.results()[result], piece));
        Split::of(branch, &fixed[1..], wanted, instances, search)
    });
    let branches = branches.collect::<Option<Vec<_>>>()?;
    let captured = branches.iter().flat_map(|it| &it.parameters).map(|&(index, piece)| (1 + index, piece));
    let operands = [(0, None)].into_iter().chain(captured).collect();
    Some(Way { results: Vec::from_iter(results), operands, form: Form::Case(branches) })
}
