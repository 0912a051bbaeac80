//! Computes before a loop what is the same on each of its trips.
//!
//! In `for i in ..: s += softmax(b, 0)[i]` the maxima and the sums move out. The exponentials and quotients
//! stay, for a trip needs only one row of them. So does what its readers compute for nothing, as a broadcast.

use rustc_hash::FxHashMap;

use crate::compiler::fuse::{are_inlined, arithmetic};
use crate::compiler::loops::trip_count;
use crate::compiler::rewrite::{Copies, NewGraph, Rule, copy};
use crate::error::Result;
use crate::ir::{Graph, Node, NodeId, Op, Tensor};

/// A value that is more than this many times its sources' size would keep too much memory for the whole loop.
const MOST_GROWTH: usize = 8;
const ALWAYS_SMALL: usize = 1 << 20;

/// In instructions. Arithmetic up to this takes less time than memory would.
const CHEAPER_THAN_A_LOAD: usize = 16;
const LOAD: usize = 8;

pub struct Hoist;

/// Where a node of a loop's condition or body is computed.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Place {
    #[default]
    Varies,
    /// It does not vary, but is computed inside if it is needed there.
    Either,
    Outside,
}

impl Rule for Hoist {
    type Match = [Vec<Place>; 2];

    fn find(&self, graph: &Graph, _: &[usize], id: NodeId) -> Option<Self::Match> {
        let Op::While { condition, body } = &graph.node(id).op else { return None };
        let places = [condition, body].map(|inner| places(inner, body));
        places.iter().any(|places| places.contains(&Place::Outside)).then_some(places)
    }

    fn apply<'b>(
        &self,
        [of_condition, of_body]: Self::Match,
        node: &Node,
        new: &NewGraph<'b>,
    ) -> Result<Vec<Tensor<'b>>> {
        let Op::While { condition, body } = &node.op else { unreachable!("{node} is not a loop") };
        let (builder, operands) = (new.builder, new.tensors(&node.operands));
        let before = |graph: &Graph, places: &[Place]| {
            let mut copies =
                copy(builder, graph, &operands, Copies::default(), |id| places[id.index()] != Place::Varies)?;
            copies.retain(|id, _| places[id.index()] == Place::Outside);
            Ok(copies)
        };
        let inside = |graph: &Graph, hoisted: Copies<'b>, state: &[Tensor<'b>]| {
            let parameters = [state, &operands[state.len()..]].concat();
            let copies = copy(builder, graph, &parameters, hoisted, |_| true)?;
            Ok(graph.results().iter().map(|it| copies[&it.node][it.result as usize]).collect::<Vec<_>>())
        };
        let [for_condition, for_body]: [Result<_>; 2] =
            [before(condition, &of_condition), before(body, &of_body)];
        builder.while_loop(
            &operands[..node.types.len()],
            |state| inside(condition, for_condition?, state).map(|results| results[0]),
            |state| inside(body, for_body?, state),
        )
    }
}

/// How a trip reads a value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Read {
    Part,
    Once,
    /// As a product reads its operands, or a broadcast its source. It would be stored on each trip.
    Often,
}

/// What one node is made from.
#[derive(Clone, Copy)]
struct Provenance {
    varies: bool,
    /// The elements of its largest source.
    source_count: usize,
    /// Roughly the instructions for one element, from what is stored.
    instructions: usize,
}

fn places(graph: &Graph, body: &Graph) -> Vec<Place> {
    let (provenances, inlined) = (provenances(graph, body), are_inlined(graph));
    let mut places: Vec<_> =
        provenances.iter().map(|it| if it.varies { Place::Varies } else { Place::Either }).collect();
    let mut reads: FxHashMap<_, _> = graph.results().iter().map(|result| (result.node, Read::Once)).collect();
    for (id, node) in graph.nodes().rev() {
        let Some(read) = reads.get(&id).copied().or(node.op.has_effects().then_some(Read::Once)) else {
            continue;
        };
        let Provenance { varies, source_count, instructions } = provenances[id.index()];
        let is_work = match read {
            _ if inlined[id.index()] || node.operands.is_empty() => false,
            _ if !node.op.can_be_inlined() => true,
            Read::Part => false,
            Read::Once => instructions > CHEAPER_THAN_A_LOAD,
            Read::Often => true,
        };
        let most = (MOST_GROWTH * source_count).max(ALWAYS_SMALL);
        if !varies && is_work && node.types.iter().all(|ty| ty.count() <= most) {
            places[id.index()] = Place::Outside;
            continue;
        }
        for &operand in &node.operands {
            let own = match node.op {
                Op::View(_) if node.types[0].count() < graph.ty(operand).count() => Read::Part,
                Op::View(_) if node.types[0].count() > graph.ty(operand).count() => Read::Often,
                Op::Reduce { .. } | Op::Scatter { .. } | Op::Update(_) => Read::Once,
                _ if node.op.can_be_inlined() => {
                    if varies {
                        read.min(Read::Once)
                    } else {
                        read
                    }
                }
                _ => Read::Often,
            };
            reads.entry(operand.node).and_modify(|read| *read = own.max(*read)).or_insert(own);
        }
    }
    places
}

fn provenances(graph: &Graph, body: &Graph) -> Vec<Provenance> {
    let mut provenances: Vec<Provenance> = Vec::new();
    for (_, node) in graph.nodes() {
        let (count, operands) = (node.types.first().map_or(0, |ty| ty.count()), node.operands.iter());
        let stored = |varies| Provenance { varies, source_count: count, instructions: LOAD };
        let start = Provenance {
            varies: node.op.has_effects() || may_hang(graph, node),
            source_count: 0,
            instructions: arithmetic(node),
        };
        provenances.push(match node.op {
            Op::Parameter(index) => stored(!body.passes_through(index)),
            Op::Constant(_) => stored(false),
            _ => operands.fold(start, |all, &operand| {
                let (its, is_whole) = (provenances[operand.node.index()], graph.ty(operand).count() >= count);
                let instructions = if graph.op(operand).can_be_inlined() { its.instructions } else { LOAD };
                Provenance {
                    varies: all.varies || its.varies,
                    source_count: all.source_count.max(its.source_count),
                    instructions: all.instructions.saturating_add(if is_whole { instructions } else { 0 }),
                }
            }),
        });
    }
    provenances
}

/// A loop whose trips are unknown may never end, so it must not leave an outer loop that may never start.
fn may_hang(graph: &Graph, node: &Node) -> bool {
    matches!(&node.op, Op::While { condition, body } if trip_count(graph, node, condition, body).is_none())
        || node.op.graphs().iter().any(|inner| inner.nodes().any(|(_, node)| may_hang(inner, node)))
}
