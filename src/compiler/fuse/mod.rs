//! Decides which values are stored, and which group computes each of the others.
//!
//! In `y = relu(x.T @ w + b); z = y.sum(1)`, the transpose, product, sum and `relu` are one group that
//! stores `y`, and the reduction is another.
//!
//! Nodes are visited from the results backwards, so all of a node's readers have their groups already,
//! and it is known at which symbolic position each one reads it. A node then
//!
//! - is computed by every reader, if it only moves data or is very cheap;
//! - joins its readers' group, if there is just one and that computes no element much more than once;
//! - becomes one more output of the first group that reads it, if that reads it element for element;
//! - or else starts a group.

mod ancestry;
mod anchors;
mod inlining;
mod reads;
mod store_maps;
mod updates;

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::nest::Nest;
use super::storage::{is_given, storage};
use crate::index::access::through_view;
use crate::index::{IndexId, Indices, StoreMap};
use crate::ir::{Element, Graph, Node, NodeId, Op, Value};
use crate::kernels::{Anchor, Group};
use ancestry::Ancestry;
pub use inlining::arithmetic;
use store_maps::StoreMaps;

/// A group computes one value at no more positions than this, as for the slices of a short axis.
pub const MOST_POSITIONS: usize = 32;

/// A group that is still growing towards its inputs.
struct Draft<'g> {
    group: Group<'g>,
    members: usize,
    /// The position being written, over `0..count`.
    position: IndexId,
    count: usize,
    /// The position in the input of its reductions, or in its logits.
    cell: Option<IndexId>,
    store_maps: StoreMaps,
}

/// A group that reads one result of a node, at a symbolic position.
#[derive(Clone, Copy)]
struct Reader {
    group: usize,
    at: IndexId,
    result: u32,
    /// How many elements the group computes in all by this read.
    evaluations: u64,
}

struct Fusion<'g, 'a> {
    graph: &'g Graph,
    ancestry: Vec<Ancestry>,
    indices: &'a Indices,
    drafts: Vec<Draft<'g>>,
    readers: Vec<Vec<Reader>>,
    /// Values that something other than a fused load needs in memory, with the first node that does.
    demands: FxHashMap<Value, NodeId>,
    /// The nodes visited so far that change each value in place.
    updates: FxHashMap<Value, Vec<NodeId>>,
}

pub fn fuse<'g>(graph: &'g Graph) -> Nest<'g, Group<'g>> {
    let indices = Indices::default();
    let readers = vec![Vec::new(); graph.nodes().len()];
    let mut fusion = Fusion {
        graph,
        ancestry: ancestry::of_each_node(graph),
        indices: &indices,
        drafts: Vec::new(),
        readers,
        demands: FxHashMap::default(),
        updates: FxHashMap::default(),
    };
    graph.results().iter().for_each(|&result| fusion.demand(result, NodeId(u32::MAX)));
    graph.nodes().rev().for_each(|(id, node)| fusion.place(id, node));
    let groups = fusion.drafts.into_iter().rev().map(Draft::finish).collect();
    let control = graph.nodes().filter(|(_, node)| node.op.is_control());
    let inner = |node: &'g Node| node.op.graphs().into_iter().map(|inner| fuse(inner)).collect();
    Nest { graph, groups, control: control.map(|(id, node)| (id, inner(node))).collect() }
}

/// For each node, whether it is so cheap that all its readers compute it themselves.
pub fn are_inlined(graph: &Graph) -> Vec<bool> {
    ancestry::of_each_node(graph).iter().map(|ancestry| ancestry.inlined.is_some()).collect()
}

impl<'g> Draft<'g> {
    fn finish(mut self) -> Group<'g> {
        let is_uniform = self.group.has_outputs_of_one_size();
        if let Anchor::Rows { reductions, .. } = &mut self.group.anchor {
            reductions.reverse();
            if reductions.is_empty() && is_uniform {
                self.group.anchor = Anchor::Elementwise;
            }
        }
        self.group
    }
}

impl Fusion<'_, '_> {
    /// Decides where the node is computed, as this file's opening lists.
    fn place(&mut self, id: NodeId, node: &Node) {
        let mut readers = std::mem::take(&mut self.readers[id.index()]);
        readers.sort_unstable_by_key(|reader| {
            (reader.group, reader.at, reader.result, Reverse(reader.evaluations))
        });
        readers.dedup_by_key(|reader| (reader.group, reader.at, reader.result));
        let demanded =
            (0..node.types.len()).filter_map(|result| self.demands.get(&id.result(result))).min().copied();
        match node.op {
            Op::While { .. } | Op::Parallel { .. } | Op::Case { .. } | Op::Send { .. } | Op::Exchange(_) => {
                node.operands.iter().for_each(|&operand| self.demand(operand, id));
                self.load(id, &readers);
            }
            _ if readers.is_empty() && demanded.is_none() => {}
            Op::Parameter(_) | Op::Constant(_) | Op::Receive { .. } => self.load(id, &readers),
            Op::Keep if storage(self.graph, id.result(0)) != id.result(0) => {
                self.demand(id.result(0), id);
                self.load(id, &readers);
            }
            Op::LinearAlgebra(_)
            | Op::Update(_)
            | Op::Scatter { .. }
            | Op::Scan { .. }
            | Op::SortBlocks { .. }
            | Op::MapColumns { .. }
            | Op::Merge { .. } => {
                self.start_single(id, node);
                self.load(id, &readers);
            }
            _ if self.ancestry[id.index()].inlined.is_some() => {
                self.inline_everywhere(id, node, readers, demanded.is_some())
            }
            _ => self.place_once(id, node, &readers, demanded),
        }
    }

    fn inline_everywhere(&mut self, id: NodeId, node: &Node, readers: Vec<Reader>, demanded: bool) {
        let is_reshape = self.graph.reshaped(id.result(0)).is_some();
        let (loaded, inlined): (Vec<_>, Vec<_>) =
            readers.into_iter().partition(|reader| !is_reshape && self.reads_destination(node, reader.group));
        if (demanded && !is_given(self.graph, id.result(0))) || !loaded.is_empty() {
            self.start(id, node);
            self.load(id, &loaded);
        }
        inlined.into_iter().for_each(|reader| self.compute(id, node, reader));
    }

    /// For a node that one group alone computes. `demanded` is the first node that needs it in memory.
    fn place_once(&mut self, id: NodeId, node: &Node, readers: &[Reader], demanded: Option<NodeId>) {
        // Groups are made backwards, so the last one comes first.
        let (others, own) = readers
            .split_at(readers.partition_point(|reader| reader.group < readers[readers.len() - 1].group));
        let stored = demanded.is_some() || !others.is_empty() || node.op == Op::Keep;
        match own.first() {
            _ if self.ancestry[id.index()].is_partial_sum => {
                self.start(id, node);
                self.load(id, readers);
            }
            Some(_) if !stored && self.admits_parts(node, own) => {
                own.iter().for_each(|&part| self.compute(id, node, part))
            }
            Some(&first)
                if own.iter().all(|reader| reader.at == first.at)
                    && demanded.is_none_or(|demander| demander > self.drafts[first.group].group.root)
                    && self.admit(id, node, first, stored) =>
            {
                if stored {
                    self.drafts[first.group]
                        .group
                        .outputs
                        .extend((0..node.types.len()).map(|result| id.result(result)));
                    self.load(id, others);
                }
                self.compute(id, node, first);
            }
            _ => {
                self.start(id, node);
                self.load(id, readers);
            }
        }
    }

    /// Starts a group that stores the node.
    fn start(&mut self, id: NodeId, node: &Node) {
        let count = node.types[0].count();
        let anchor = match node.op {
            Op::Matmul(_) => Anchor::Matmul(id),
            Op::FftPass(_) => Anchor::Fft(id),
            Op::Attention { .. } => Anchor::Attention { node: id, scores: None },
            Op::Reduce { columns, .. } => Anchor::Rows { rows: count, columns, reductions: Vec::new() },
            _ => Anchor::Elementwise,
        };
        let own = self.open(id, anchor, count);
        self.compute(id, node, own);
    }

    /// Starts a group whose template takes nothing after this node; see [`Anchor::Single`].
    fn start_single(&mut self, id: NodeId, node: &Node) {
        let destinations = node.destinations();
        for &destination in destinations {
            self.demand(destination, id);
            self.updates.entry(storage(self.graph, destination)).or_default().push(id);
        }
        let operands = &node.operands[destinations.len()..];
        let own = self.open(id, Anchor::Single(id), self.graph.ty(operands[0]).count());
        match &node.op {
            &Op::LinearAlgebra(problem) => self.compute_linear_algebra(node, problem, own),
            Op::Update(view) => {
                let (dims, at) = (&self.graph.ty(operands[0]).dims, self.indices.get(own.at));
                self.read(operands[0], at, own);
                through_view(self.graph, view, dims, &operands[1..], at)
                    .1
                    .iter()
                    .for_each(|index| self.read(index.value, index.at, own));
            }
            Op::Merge { .. } => operands.iter().for_each(|&operand| self.read_freely(operand, own, 4)),
            _ => operands.iter().for_each(|&operand| self.read(operand, self.indices.get(own.at), own)),
        }
        self.drafts[own.group].group.flops += own.evaluations;
    }

    fn open(&mut self, root: NodeId, anchor: Anchor, count: usize) -> Reader {
        let position = self.indices.variable(count).id;
        let outputs = (0..self.graph.node(root).types.len()).map(|result| root.result(result)).collect();
        let group = Group {
            graph: self.graph,
            root,
            anchor,
            store_map: StoreMap::default(),
            inputs: Default::default(),
            outputs,
            flops: 0,
            slowest_element: Element::F32,
        };
        self.drafts.push(Draft {
            group,
            members: 0,
            position,
            count,
            cell: None,
            store_maps: StoreMaps::default(),
        });
        Reader { group: self.drafts.len() - 1, at: position, result: 0, evaluations: count as u64 }
    }

    fn demand(&mut self, value: Value, by: NodeId) {
        let first = self.demands.entry(storage(self.graph, value)).or_insert(by);
        *first = by.min(*first);
    }
}
