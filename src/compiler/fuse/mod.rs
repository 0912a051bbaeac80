//! Decides which values are stored, and which kernel computes each of the others.
//!
//! Nodes are visited from the results backwards, so all of a node's readers have their kernels already,
//! and it is known at which symbolic position each one reads it. A node then
//!
//! - is computed by every reader, if it only moves data or is very cheap;
//! - joins its readers' kernel, if there is just one and that computes no element much more than once;
//! - becomes one more output of the first kernel that reads it, if that reads it element for element;
//! - or else starts a kernel.
//!
//! A kernel runs where the node that started it stood, which keeps every dependency in order.

mod ancestry;
mod attention;
mod store_maps;
mod updates;

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::nest::Nest;
use super::storage::{is_given, storage};
use crate::index::access::{access, through_view};
use crate::index::{Index, IndexId, Indices, StoreMap};
use crate::ir::{Element, Graph, Node, NodeId, Op, Value};
use crate::kernels::gemm::Oriented;
use crate::kernels::{Anchor, Attention, Group, Reads};
use crate::target::Target;
use ancestry::{Ancestry, arithmetic};
use store_maps::StoreMaps;

/// Bounds the size of a kernel, and the depth of the recursion that generates it.
const MOST_MEMBERS: usize = 600;
const MOST_REDUCTIONS: usize = 6;
/// This many elements are cheaper to compute again than a dispatch is to start.
const FEW: u64 = 1024;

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
    /// How many elements the kernel computes in all through this use.
    evaluations: u64,
}

struct Fusion<'g, 'a> {
    graph: &'g Graph,
    target: &'a Target,
    ancestry: Vec<Ancestry>,
    indices: &'a Indices,
    drafts: Vec<Draft<'g>>,
    readers: Vec<Vec<Reader>>,
    /// Values that something other than a fused load needs in memory, with the first node that does.
    demands: FxHashMap<Value, NodeId>,
    /// The nodes visited so far that change each value in place.
    updates: FxHashMap<Value, Vec<NodeId>>,
}

pub fn fuse<'g>(graph: &'g Graph, target: &Target) -> Nest<'g, Group<'g>> {
    let indices = Indices::default();
    let readers = vec![Vec::new(); graph.nodes().len()];
    let mut fusion = Fusion {
        graph,
        target,
        ancestry: ancestry::gather(graph),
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
    let inner = |node: &'g Node| node.op.graphs().into_iter().map(|inner| fuse(inner, target)).collect();
    Nest { graph, groups, control: control.map(|(id, node)| (id, inner(node))).collect() }
}

impl<'g> Draft<'g> {
    fn finish(mut self) -> Group<'g> {
        if let Anchor::Rows { reductions, .. } = &mut self.group.anchor {
            reductions.reverse();
            if reductions.is_empty() {
                self.group.anchor = Anchor::Elementwise;
            }
        }
        self.group
    }
}

impl Fusion<'_, '_> {
    fn place(&mut self, id: NodeId, node: &Node) {
        let mut readers = std::mem::take(&mut self.readers[id.index()]);
        readers.sort_unstable_by_key(|reader| {
            (reader.group, reader.at, reader.result, Reverse(reader.evaluations))
        });
        readers.dedup_by_key(|reader| (reader.group, reader.at, reader.result));
        let demanded =
            (0..node.types.len()).filter_map(|result| self.demands.get(&id.result(result))).min().copied();
        match node.op {
            Op::While { .. } | Op::Case { .. } | Op::Send { .. } => {
                node.operands.iter().for_each(|&operand| self.demand(operand, id));
                self.load(id, &readers);
            }
            _ if readers.is_empty() && demanded.is_none() => {}
            Op::Parameter(_) | Op::Constant(_) | Op::Receive { .. } => self.load(id, &readers),
            Op::Keep if storage(self.graph, id.result(0)) != id.result(0) => {
                self.demand(id.result(0), id);
                self.load(id, &readers);
            }
            Op::Update(_) | Op::Scatter { .. } | Op::Scan { .. } | Op::Merge { .. } => {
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

    fn place_once(&mut self, id: NodeId, node: &Node, readers: &[Reader], demanded: Option<NodeId>) {
        // Groups are made backwards, so the last one runs first.
        let (others, own) = readers
            .split_at(readers.partition_point(|reader| reader.group < readers[readers.len() - 1].group));
        let stored = demanded.is_some() || !others.is_empty() || node.op == Op::Keep;
        match own.first() {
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

    /// Whether the reader's kernel can compute the node, and store it if need be. If so its anchor is updated.
    fn admit(&mut self, id: NodeId, node: &Node, reader: Reader, stored: bool) -> bool {
        let (count, draft) = (node.types[0].count(), &self.drafts[reader.group]);
        let aligned = reader.at == draft.position && count == draft.count;
        let can_store = aligned
            && node.op != Op::Keep
            && !matches!(draft.group.anchor, Anchor::Rows { .. } | Anchor::Single(_));
        if self.reads_destination(node, reader.group)
            || draft.members >= MOST_MEMBERS
            || (stored && !can_store)
        {
            return false;
        }
        let anchor = match (&node.op, &draft.group.anchor) {
            (Op::Matmul(_), Anchor::Elementwise) if aligned => Some(Anchor::Matmul(id)),
            // A kernel's size is judged by its outputs, so most of the product must be among them.
            (Op::Matmul(_), Anchor::Elementwise)
                if reader.at != draft.position && count <= 2 * draft.count =>
            {
                let Some(store_map) = draft.store_map_at(reader.at) else { return false };
                self.drafts[reader.group].group.store_map = store_map;
                Some(Anchor::Matmul(id))
            }
            (Op::Matmul(_), &Anchor::Attention(attention)) => self.as_scores(id, attention, reader),
            (Op::Matmul(_), _) => None,
            (&Op::Reduce { columns, .. }, _) => self.as_rows(count, columns, reader),
            _ => {
                let row_length = self.ancestry[id.index()].row_length.filter(|_| !aligned);
                let once_per_row = row_length.and_then(|columns| self.as_rows(count, columns, reader));
                let little_waste = reader.evaluations <= (count as u64 + count as u64 / 4).max(FEW);
                once_per_row.or_else(|| little_waste.then(|| draft.group.anchor.clone()))
            }
        };
        anchor.map(|anchor| self.drafts[reader.group].group.anchor = anchor).is_some()
    }

    /// The anchor in which the reader's kernel has rows of this length, and reads once for each row.
    fn as_rows(&self, rows: usize, columns: usize, reader: Reader) -> Option<Anchor> {
        let draft = &self.drafts[reader.group];
        let row = match draft.count {
            count if count == rows => draft.position,
            count if count == rows * columns => self.indices.get(draft.position).divide(columns).0.id,
            _ => return None,
        };
        match &draft.group.anchor {
            _ if reader.at != row => None,
            Anchor::Elementwise => Some(Anchor::Rows { rows, columns, reductions: Vec::new() }),
            Anchor::Rows { rows: own_rows, columns: own_columns, reductions } => {
                ((*own_rows, *own_columns) == (rows, columns) && reductions.len() < MOST_REDUCTIONS)
                    .then(|| draft.group.anchor.clone())
            }
            _ => None,
        }
    }

    /// The anchor in which the logits are an elementwise function of this product, or of its transpose.
    fn as_scores(&self, node: NodeId, attention: Attention, reader: Reader) -> Option<Anchor> {
        let (output, cell) =
            (attention.output.shape(self.graph), self.indices.get(self.drafts[reader.group].cell?));
        let (row, key) = cell.divide(output.depth);
        let (batch, query) = row.divide(output.rows);
        let turned = ((batch * output.depth + key) * output.rows + query).recombined();
        let scores = [(false, cell), (true, turned)].into_iter().find_map(|(transposed, at)| {
            let shape = Oriented { node, transposed }.shape(self.graph);
            let fits = (shape.batch, shape.rows, shape.columns) == (output.batch, output.rows, output.depth)
                && shape.depth <= 512;
            (fits && at.id == reader.at).then_some(Oriented { node, transposed })
        });
        let single = attention.scores.is_none() && self.graph.ty(node.result(0)).element == Element::F32;
        (single && scores.is_some()).then_some(Anchor::Attention(Attention { scores, ..attention }))
    }

    /// Starts a kernel that stores the node.
    fn start(&mut self, id: NodeId, node: &Node) {
        let count = node.types[0].count();
        let anchor = match node.op {
            Op::Matmul(_) => Anchor::Matmul(id),
            Op::Reduce { columns, .. } => Anchor::Rows { rows: count, columns, reductions: Vec::new() },
            _ => Anchor::Elementwise,
        };
        let own = self.open(id, anchor, count);
        self.compute(id, node, own);
    }

    fn start_single(&mut self, id: NodeId, node: &Node) {
        let destinations = node.destinations();
        for &destination in destinations {
            self.demand(destination, id);
            self.updates.entry(storage(self.graph, destination)).or_default().push(id);
        }
        let operands = &node.operands[destinations.len()..];
        let own = self.open(id, Anchor::Single(id), self.graph.ty(operands[0]).count());
        match &node.op {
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

    /// Records what the reader's kernel reads in order to compute the node.
    fn compute(&mut self, id: NodeId, node: &Node, reader: Reader) {
        let (draft, count) = (&mut self.drafts[reader.group], node.types[0].count());
        draft.members += usize::from(self.ancestry[id.index()].inlined.is_none());
        let elements = node.operands.iter().map(|&operand| self.graph.ty(operand)).chain(&node.types);
        let widest = elements
            .map(|ty| ty.element)
            .filter(|element| element.bits() == 64)
            .max_by_key(|it| it.is_float());
        if draft.group.slowest_element != Element::F64 {
            draft.group.slowest_element = widest.unwrap_or(draft.group.slowest_element);
        }
        match node.op {
            Op::Matmul(shape) => {
                draft.group.flops += 2 * count as u64 * shape.depth as u64;
                let mut operands = vec![(node.operands[0], shape.columns), (node.operands[1], shape.rows)];
                if draft.group.anchor == Anchor::Matmul(id)
                    && let Some(attention) = attention::find(self.graph, &self.ancestry, id, self.target)
                {
                    let logits = self.graph.ty(attention.logits).count();
                    let cell = self.indices.variable(logits);
                    (draft.group.anchor, draft.cell) = (Anchor::Attention(attention), Some(cell.id));
                    self.read(attention.logits, cell, Reader { evaluations: logits as u64, ..reader });
                    operands.remove(usize::from(attention.output.transposed));
                }
                operands.into_iter().for_each(|(operand, times)| self.read_freely(operand, reader, times));
            }
            Op::Reduce { columns, .. } => {
                if let Anchor::Rows { reductions, .. } = &mut draft.group.anchor {
                    reductions.push(id);
                }
                let fresh = || {
                    if count == draft.count {
                        self.indices.variable(count * columns).id
                    } else {
                        draft.position
                    }
                };
                let cell = draft.cell.unwrap_or_else(fresh);
                let sweep = Reader { evaluations: (count * columns) as u64, ..reader };
                (draft.cell, draft.group.flops) = (Some(cell), draft.group.flops + sweep.evaluations);
                let (inputs, identities) = node.operands.split_at(node.types.len());
                inputs.iter().for_each(|&input| self.read(input, self.indices.get(cell), sweep));
                identities.iter().for_each(|&identity| self.read(identity, self.indices.constant(0), reader));
            }
            _ => {
                let once_per_row = matches!(draft.group.anchor, Anchor::Rows { rows, .. } if rows == count && self.ancestry[id.index()].row_length.is_some());
                let evaluations = match node.op {
                    // Interleaved parts are computed once by the thread that takes their neighbours.
                    Op::Concatenate { axis }
                        if node.operands.len() == 2 && node.types[0].dims[axis..] == [2] =>
                    {
                        reader.evaluations / 2
                    }
                    _ if once_per_row && reader.evaluations == draft.count as u64 => count as u64,
                    _ => reader.evaluations,
                };
                draft.group.flops = draft
                    .group
                    .flops
                    .saturating_add(evaluations.min(draft.count.max(count) as u64) * arithmetic(node) as u64);
                let access = access(self.graph, node, self.indices.get(reader.at));
                if let [(source, _)] = access.operands[..] {
                    draft.follow(node, reader.at, source.at.id);
                }
                for entry in access.operands.into_iter().map(|(entry, _)| entry).chain(access.indices) {
                    self.read(entry.value, entry.at, Reader { evaluations, ..reader });
                }
            }
        }
    }

    fn read(&mut self, value: Value, at: Index<'_>, reader: Reader) {
        self.readers[value.node.index()].push(Reader { at: at.id, result: value.result, ..reader });
    }

    /// Records that a template reads every element, in an order of its own, this many times.
    fn read_freely(&mut self, value: Value, reader: Reader, times: usize) {
        let count = self.graph.ty(value).count();
        self.read(
            value,
            self.indices.variable(count),
            Reader { evaluations: (count as u64).saturating_mul(times as u64), ..reader },
        );
    }

    fn load(&mut self, id: NodeId, readers: &[Reader]) {
        for reader in readers {
            let (draft, value) = (&mut self.drafts[reader.group], id.result(reader.result as usize));
            let in_step = reader.at == draft.position && self.graph.ty(value).count() == draft.count;
            let (low, high) = self.indices.get(reader.at).range();
            let (start, end) = (low.max(0) as usize, high.max(0) as usize + 1);
            let reads = draft.group.inputs.entry(value).or_insert(Reads { in_step, positions: start..end });
            reads.in_step &= in_step;
            reads.positions = reads.positions.start.min(start)..reads.positions.end.max(end);
        }
    }

    fn demand(&mut self, value: Value, by: NodeId) {
        let first = self.demands.entry(storage(self.graph, value)).or_insert(by);
        *first = by.min(*first);
    }
}
