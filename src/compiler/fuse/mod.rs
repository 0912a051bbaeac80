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

mod attention;
mod facts;
mod placements;
mod updates;

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Element, Graph, Node, NodeId, Op, Value};
use crate::kernels::access::{access, through_view};
use crate::kernels::index::{Index, IndexId, Indices};
use crate::kernels::{Attention, Form, Oriented, Placement};
use crate::target::Target;
use facts::{Facts, arithmetic};
use placements::Placements;

/// Bounds the size of a kernel, and the depth of the recursion that generates it.
const MOST_MEMBERS: usize = 600;
const MOST_REDUCTIONS: usize = 6;
/// This many elements are cheaper to compute again than a dispatch is to start.
const FEW: u64 = 1024;

pub struct Group {
    /// The node at whose place in the graph the kernel runs.
    pub root: NodeId,
    pub form: Form,
    pub placement: Placement,
    pub outputs: Vec<Value>,
    pub inputs: FxHashMap<Value, Reads>,
    pub flops: u64,
    members: usize,
    /// The position being written, over `0..count`.
    position: IndexId,
    count: usize,
    /// The position in the input of its reductions, or in its logits.
    cell: Option<IndexId>,
    placements: Placements,
}

/// How a kernel reads one of its inputs.
pub struct Reads {
    /// Only at the position that is being written.
    in_step: bool,
    pub positions: Range<usize>,
}

impl Group {
    /// Whether each thread reads just the element of the input that it writes, and so can write over it.
    pub fn reads_in_step(&self, input: &Value) -> bool {
        matches!(self.form, Form::Loop | Form::Matmul(_) | Form::Rows { .. }) && self.inputs[input].in_step
    }
}

#[derive(Clone, Copy)]
struct Use {
    group: usize,
    at: IndexId,
    result: u32,
    /// How many elements the kernel computes in all through this use.
    evaluations: u64,
}

struct Fusion<'a> {
    graph: &'a Graph,
    target: &'a Target,
    facts: Vec<Facts>,
    indices: &'a Indices,
    groups: Vec<Group>,
    uses: Vec<Vec<Use>>,
    /// Values that something other than a fused load needs in memory, with the first node that does.
    demands: FxHashMap<Value, NodeId>,
    /// The nodes visited so far that change each value in place.
    updates: FxHashMap<Value, Vec<NodeId>>,
}

/// The kernels, in the order in which they run, and the splats that are small enough to be constants.
pub fn fuse(graph: &Graph, target: &Target) -> (Vec<Group>, FxHashSet<Value>) {
    let indices = Indices::default();
    let uses = vec![Vec::new(); graph.nodes().len()];
    let mut fusion = Fusion {
        graph,
        target,
        facts: facts::gather(graph),
        indices: &indices,
        groups: Vec::new(),
        uses,
        demands: FxHashMap::default(),
        updates: FxHashMap::default(),
    };
    graph.results().iter().for_each(|&result| fusion.demand(result, NodeId(u32::MAX)));
    graph.nodes().rev().for_each(|(id, node)| fusion.place(id, node));
    let constants = fusion.demands.keys().copied().filter(|&value| is_small_splat(graph, value)).collect();
    fusion.groups.reverse();
    for group in &mut fusion.groups {
        if let Form::Rows { reductions, .. } = &mut group.form {
            reductions.reverse();
            if reductions.is_empty() {
                group.form = Form::Loop;
            }
        }
    }
    (fusion.groups, constants)
}

/// The value whose memory this one shares: itself, unless it is only a new shape for a stored value.
pub fn storage(graph: &Graph, mut value: Value) -> Value {
    loop {
        let kept = (*graph.op(value) == Op::Keep).then(|| graph.node(value.node).operands[0]);
        let in_memory = |&source: &Value| {
            let source = graph.reshaped(source).unwrap_or(source);
            matches!(graph.op(source), Op::Parameter(_) | Op::Constant(_)) || is_small_splat(graph, source)
        };
        match graph.reshaped(value).or(kept.filter(in_memory)) {
            Some(source) => value = source,
            None => return value,
        }
    }
}

/// The operands whose memory a node takes over and changes, one for each of its first results.
pub fn targets(node: &Node) -> &[Value] {
    match node.op {
        Op::Update(_) | Op::Scatter { .. } => &node.operands[..node.types.len()],
        _ => &[],
    }
}

fn is_small_splat(graph: &Graph, value: Value) -> bool {
    matches!(graph.op(value), Op::Splat(_)) && graph.ty(value).bytes() <= FEW
}

impl<'a> Fusion<'a> {
    fn place(&mut self, id: NodeId, node: &Node) {
        let mut uses = std::mem::take(&mut self.uses[id.index()]);
        uses.sort_unstable_by_key(|reader| {
            (reader.group, reader.at, reader.result, Reverse(reader.evaluations))
        });
        uses.dedup_by_key(|reader| (reader.group, reader.at, reader.result));
        let demanded =
            (0..node.types.len()).filter_map(|result| self.demands.get(&id.result(result))).min().copied();
        match node.op {
            Op::While { .. } | Op::Case { .. } | Op::Send { .. } => {
                node.operands.iter().for_each(|&operand| self.demand(operand, id));
                self.load(id, &uses);
            }
            _ if uses.is_empty() && demanded.is_none() => {}
            Op::Parameter(_) | Op::Constant(_) | Op::Receive { .. } => self.load(id, &uses),
            Op::Keep if storage(self.graph, id.result(0)) != id.result(0) => {
                self.demand(id.result(0), id);
                self.load(id, &uses);
            }
            Op::Update(_) | Op::Scatter { .. } | Op::Scan { .. } | Op::Merge { .. } => {
                self.start_single(id, node);
                self.load(id, &uses);
            }
            _ if self.facts[id.index()].inlined.is_some() => {
                self.inline_everywhere(id, node, uses, demanded.is_some())
            }
            _ => self.place_once(id, node, &uses, demanded),
        }
    }

    fn inline_everywhere(&mut self, id: NodeId, node: &Node, uses: Vec<Use>, demanded: bool) {
        let is_reshape = self.graph.reshaped(id.result(0)).is_some();
        let (loaded, inlined): (Vec<_>, Vec<_>) =
            uses.into_iter().partition(|reader| !is_reshape && self.reads_target(node, reader.group));
        if (demanded && !is_small_splat(self.graph, id.result(0))) || !loaded.is_empty() {
            self.start(id, node);
            self.load(id, &loaded);
        }
        inlined.into_iter().for_each(|reader| self.compute(id, node, reader));
    }

    fn place_once(&mut self, id: NodeId, node: &Node, uses: &[Use], demanded: Option<NodeId>) {
        // Groups are made backwards, so the last one runs first.
        let (others, own) =
            uses.split_at(uses.partition_point(|reader| reader.group < uses[uses.len() - 1].group));
        let stored = demanded.is_some() || !others.is_empty() || node.op == Op::Keep;
        match own.first() {
            Some(&first)
                if own.iter().all(|reader| reader.at == first.at)
                    && demanded.is_none_or(|demander| demander > self.groups[first.group].root)
                    && self.admit(id, node, first, stored) =>
            {
                if stored {
                    self.groups[first.group]
                        .outputs
                        .extend((0..node.types.len()).map(|result| id.result(result)));
                    self.load(id, others);
                }
                self.compute(id, node, first);
            }
            _ => {
                self.start(id, node);
                self.load(id, uses);
            }
        }
    }

    /// Whether the reader's kernel can compute the node, and store it if need be. If so its form is updated.
    fn admit(&mut self, id: NodeId, node: &Node, reader: Use, stored: bool) -> bool {
        let (count, group) = (node.types[0].count(), &self.groups[reader.group]);
        let aligned = reader.at == group.position && count == group.count;
        let can_store =
            aligned && node.op != Op::Keep && !matches!(group.form, Form::Rows { .. } | Form::Single(_));
        if self.reads_target(node, reader.group) || group.members >= MOST_MEMBERS || (stored && !can_store) {
            return false;
        }
        let form = match (&node.op, &group.form) {
            (Op::Matmul(_), Form::Loop) if aligned => Some(Form::Matmul(id)),
            // A kernel's size is judged by its outputs, so most of the product must be among them.
            (Op::Matmul(_), Form::Loop) if reader.at != group.position && count <= 2 * group.count => {
                let Some(placement) = group.placement_of(reader.at) else { return false };
                self.groups[reader.group].placement = placement;
                Some(Form::Matmul(id))
            }
            (Op::Matmul(_), &Form::Attention(attention)) => self.as_scores(id, attention, reader),
            (Op::Matmul(_), _) => None,
            (&Op::Reduce { columns, .. }, _) => self.as_rows(count, columns, reader),
            _ => {
                let row_length = self.facts[id.index()].row_length.filter(|_| !aligned);
                let once_per_row = row_length.and_then(|columns| self.as_rows(count, columns, reader));
                let little_waste = reader.evaluations <= (count as u64 + count as u64 / 4).max(FEW);
                once_per_row.or_else(|| little_waste.then(|| group.form.clone()))
            }
        };
        form.map(|form| self.groups[reader.group].form = form).is_some()
    }

    /// The form in which the reader's kernel has rows of this length, and reads once for each row.
    fn as_rows(&self, rows: usize, columns: usize, reader: Use) -> Option<Form> {
        let group = &self.groups[reader.group];
        let row = match group.count {
            count if count == rows => group.position,
            count if count == rows * columns => self.indices.get(group.position).divide(columns).0.id,
            _ => return None,
        };
        match &group.form {
            _ if reader.at != row => None,
            Form::Loop => Some(Form::Rows { rows, columns, reductions: Vec::new() }),
            Form::Rows { rows: own_rows, columns: own_columns, reductions } => {
                ((*own_rows, *own_columns) == (rows, columns) && reductions.len() < MOST_REDUCTIONS)
                    .then(|| group.form.clone())
            }
            _ => None,
        }
    }

    /// The form in which the logits are an elementwise function of this product, or of its transpose.
    fn as_scores(&self, node: NodeId, attention: Attention, reader: Use) -> Option<Form> {
        let (output, cell) =
            (attention.output.shape(self.graph), self.indices.get(self.groups[reader.group].cell?));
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
        (single && scores.is_some()).then_some(Form::Attention(Attention { scores, ..attention }))
    }

    /// Starts a kernel that stores the node.
    fn start(&mut self, id: NodeId, node: &Node) {
        let count = node.types[0].count();
        let form = match node.op {
            Op::Matmul(_) => Form::Matmul(id),
            Op::Reduce { columns, .. } => Form::Rows { rows: count, columns, reductions: Vec::new() },
            _ => Form::Loop,
        };
        let own = self.open(id, form, count);
        self.compute(id, node, own);
    }

    fn start_single(&mut self, id: NodeId, node: &Node) {
        let targets = targets(node);
        for &target in targets {
            self.demand(target, id);
            self.updates.entry(storage(self.graph, target)).or_default().push(id);
        }
        let operands = &node.operands[targets.len()..];
        let own = self.open(id, Form::Single(id), self.graph.ty(operands[0]).count());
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
        self.groups[own.group].flops += own.evaluations;
    }

    fn open(&mut self, root: NodeId, form: Form, count: usize) -> Use {
        let position = self.indices.variable(count).id;
        let outputs = (0..self.graph.node(root).types.len()).map(|result| root.result(result)).collect();
        self.groups.push(Group {
            root,
            form,
            outputs,
            inputs: FxHashMap::default(),
            flops: 0,
            members: 0,
            position,
            count,
            cell: None,
            placement: Placement::default(),
            placements: Placements::default(),
        });
        Use { group: self.groups.len() - 1, at: position, result: 0, evaluations: count as u64 }
    }

    /// Records what the reader's kernel reads in order to compute the node.
    fn compute(&mut self, id: NodeId, node: &Node, reader: Use) {
        let (group, count) = (&mut self.groups[reader.group], node.types[0].count());
        group.members += usize::from(self.facts[id.index()].inlined.is_none());
        match node.op {
            Op::Matmul(shape) => {
                group.flops += 2 * count as u64 * shape.depth as u64;
                let mut operands = vec![(node.operands[0], shape.columns), (node.operands[1], shape.rows)];
                if group.form == Form::Matmul(id)
                    && let Some(attention) = attention::find(self.graph, &self.facts, id, self.target)
                {
                    let logits = self.graph.ty(attention.logits).count();
                    let cell = self.indices.variable(logits);
                    (group.form, group.cell) = (Form::Attention(attention), Some(cell.id));
                    self.read(attention.logits, cell, Use { evaluations: logits as u64, ..reader });
                    operands.remove(usize::from(attention.output.transposed));
                }
                operands.into_iter().for_each(|(operand, times)| self.read_freely(operand, reader, times));
            }
            Op::Reduce { columns, .. } => {
                if let Form::Rows { reductions, .. } = &mut group.form {
                    reductions.push(id);
                }
                let fresh = || {
                    if count == group.count {
                        self.indices.variable(count * columns).id
                    } else {
                        group.position
                    }
                };
                let cell = group.cell.unwrap_or_else(fresh);
                let sweep = Use { evaluations: (count * columns) as u64, ..reader };
                (group.cell, group.flops) = (Some(cell), group.flops + sweep.evaluations);
                let (inputs, identities) = node.operands.split_at(node.types.len());
                inputs.iter().for_each(|&input| self.read(input, self.indices.get(cell), sweep));
                identities.iter().for_each(|&identity| self.read(identity, self.indices.constant(0), reader));
            }
            _ => {
                let once_per_row = matches!(group.form, Form::Rows { rows, .. } if rows == count && self.facts[id.index()].row_length.is_some());
                let evaluations = match node.op {
                    // Interleaved parts are computed once by the thread that takes their neighbours.
                    Op::Concatenate { axis }
                        if node.operands.len() == 2 && node.types[0].dims[axis..] == [2] =>
                    {
                        reader.evaluations / 2
                    }
                    _ if once_per_row && reader.evaluations == group.count as u64 => count as u64,
                    _ => reader.evaluations,
                };
                group.flops = group
                    .flops
                    .saturating_add(evaluations.min(group.count.max(count) as u64) * arithmetic(node) as u64);
                let access = access(self.graph, node, self.indices.get(reader.at));
                if let [(source, _)] = access.operands[..] {
                    group.follow(node, reader.at, source.at.id);
                }
                for entry in access.operands.into_iter().map(|(entry, _)| entry).chain(access.indices) {
                    self.read(entry.value, entry.at, Use { evaluations, ..reader });
                }
            }
        }
    }

    fn read(&mut self, value: Value, at: Index<'_>, reader: Use) {
        self.uses[value.node.index()].push(Use { at: at.id, result: value.result, ..reader });
    }

    /// Records that a template reads every element, in an order of its own, this many times.
    fn read_freely(&mut self, value: Value, reader: Use, times: usize) {
        let count = self.graph.ty(value).count();
        self.read(
            value,
            self.indices.variable(count),
            Use { evaluations: (count as u64).saturating_mul(times as u64), ..reader },
        );
    }

    fn load(&mut self, id: NodeId, uses: &[Use]) {
        for reader in uses {
            let (group, value) = (&mut self.groups[reader.group], id.result(reader.result as usize));
            let in_step = reader.at == group.position && self.graph.ty(value).count() == group.count;
            let (low, high) = self.indices.get(reader.at).range();
            let (start, end) = (low.max(0) as usize, high.max(0) as usize + 1);
            let reads = group.inputs.entry(value).or_insert(Reads { in_step, positions: start..end });
            reads.in_step &= in_step;
            reads.positions = reads.positions.start.min(start)..reads.positions.end.max(end);
        }
    }

    fn demand(&mut self, value: Value, by: NodeId) {
        let first = self.demands.entry(storage(self.graph, value)).or_insert(by);
        *first = by.min(*first);
    }
}
