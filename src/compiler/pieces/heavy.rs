//! Which values are far larger than the stored data that they are made from.
//!
//! A causal mask is that, and costs nothing, for its readers compute it. A product is stored, and so is heavy,
//! as is all that is computed from it at its size. Heavy values that read each other are a region.

use crate::ir::{Graph, MAX_ELEMENTS, NodeId, Op, Value};
use crate::target::Target;

/// The fewest elements of a heavy value, and how many times its sources' size it is at least.
const LEAST_HEAVY: usize = 1 << 22;
pub const LEAST_GROWTH: usize = 8;
/// A deeper product is dearer to compute again than to store.
const DEEPEST: usize = 256;

/// Whether a value of this many elements, made from sources of that many, is better not stored.
pub fn is_worth_recomputing(count: usize, source_count: usize) -> bool {
    count >= LEAST_HEAVY && count / LEAST_GROWTH >= source_count
}

/// Which nodes of a graph are heavy, and their regions.
pub struct Heaviness<'g> {
    pub graph: &'g Graph,
    pub target: &'g Target,
    facts: Vec<Facts>,
}

#[derive(Clone, Copy, Default)]
struct Facts {
    /// Set if a loop recomputes its pieces: the number of elements in its largest stored source.
    source_count: Option<usize>,
    /// For a heavy node, its parent in a union-find forest of regions: an earlier node, or itself if it is
    /// the first.
    region_parent: Option<NodeId>,
    /// For the first node of a region, whether any value in that cannot be stored.
    has_oversize: bool,
    /// Whether it is a reduction of a heavy value, or an elementwise function of one, as a softmax's sums are.
    is_statistic: bool,
}

impl<'g> Heaviness<'g> {
    /// `None` if nothing is heavy.
    pub fn of(graph: &'g Graph, target: &'g Target, only_oversize: bool) -> Option<Self> {
        graph.nodes().find(|(_, node)| node.types.iter().any(|ty| ty.count() >= LEAST_HEAVY))?;
        let (mut heaviness, readers) = (Self { graph, target, facts: Vec::new() }, graph.reader_counts());
        for (id, node) in graph.nodes() {
            let facts = if node.types.is_empty() {
                Facts::default()
            } else {
                heaviness.facts_of(id, readers[id.index()], only_oversize)
            };
            heaviness.facts.push(facts);
            if facts.region_parent.is_some() {
                node.operands.iter().for_each(|&operand| heaviness.join(id, operand));
            }
        }
        heaviness.facts.iter().any(|facts| facts.region_parent.is_some()).then_some(heaviness)
    }

    fn facts_of(&self, id: NodeId, readers: usize, only_oversize: bool) -> Facts {
        let (node, is_oversize) = (self.graph.node(id), self.is_oversize(id));
        let count = node.types[0].count();
        let source_count = node.operands.iter().map(|&operand| self.source_count(operand)).max().unwrap_or(0);
        let reads_heavy = node.operands.iter().any(|operand| self.is_heavy(operand.node));
        let is_worth_it = !only_oversize && is_worth_recomputing(count, source_count);
        let (is_recomputed, is_stored) = match node.op {
            Op::Matmul(shape) => {
                (is_oversize || (is_worth_it && shape.depth <= DEEPEST && !reads_heavy), true)
            }
            Op::Reduce { .. } => (is_oversize || is_worth_it, true),
            Op::Splat(_) | Op::Map(_) | Op::View(_) | Op::Pad { .. } | Op::Concatenate { .. } => {
                let is_small_part = reads_heavy && count < LEAST_HEAVY;
                let is_shared = is_oversize && readers > 1 && matches!(node.op, Op::Map(_));
                (
                    is_oversize || (count / LEAST_GROWTH >= source_count && !is_small_part),
                    reads_heavy || is_shared,
                )
            }
            _ => (false, true),
        };
        let is_heavy = is_recomputed && is_stored;
        let is_statistic = match node.op {
            Op::Reduce { .. } => reads_heavy,
            Op::Map(_) | Op::View(_) => node.operands.iter().any(|operand| self.is_statistic(operand.node)),
            _ => false,
        };
        Facts {
            source_count: is_recomputed.then_some(source_count),
            region_parent: is_heavy.then_some(id),
            has_oversize: is_oversize,
            is_statistic: is_statistic && !is_heavy,
        }
    }

    fn join(&mut self, id: NodeId, operand: Value) {
        if let Some((own, other)) = self.region(id.result(0)).zip(self.region(operand)) {
            let (first, later) = (own.min(other), own.max(other));
            self.facts[first.index()].has_oversize |= self.facts[later.index()].has_oversize;
            self.facts[later.index()].region_parent = Some(first);
        }
    }

    /// The first node of a heavy value's region.
    pub fn region(&self, value: Value) -> Option<NodeId> {
        let earlier = |id: &NodeId| self.facts[id.index()].region_parent.filter(|earlier| earlier != id);
        std::iter::successors(self.facts[value.node.index()].region_parent, earlier).last()
    }

    pub fn is_heavy(&self, id: NodeId) -> bool {
        self.facts[id.index()].region_parent.is_some()
    }

    /// Whether a loop that needs it should compute it, rather than be given it.
    pub fn is_recomputed(&self, id: NodeId) -> bool {
        self.facts[id.index()].source_count.is_some()
    }

    pub fn is_statistic(&self, id: NodeId) -> bool {
        self.facts[id.index()].is_statistic
    }

    pub fn is_oversize_region(&self, first: NodeId) -> bool {
        self.facts[first.index()].has_oversize
    }

    pub fn is_oversize(&self, id: NodeId) -> bool {
        let most_bytes = self.target.capabilities.max_allocation_bytes;
        self.graph.node(id).types.iter().any(|ty| ty.count() > MAX_ELEMENTS || ty.device_bytes() > most_bytes)
    }

    fn source_count(&self, value: Value) -> usize {
        self.facts[value.node.index()].source_count.unwrap_or(self.graph.ty(value).count())
    }
}
