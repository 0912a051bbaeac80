//! A recipe: the axis along which one sink is computed, and how each node before it is cut.

use std::collections::BTreeMap;
use std::ops::Range;

use super::axis::Axis;
use super::cut::{Cut, steps};
use super::heavy::{Heaviness, LEAST_GROWTH};
use crate::ir::{NodeId, Op, Value};

/// Bounds the time of the search.
const MOST_CUTS: usize = 4096;
/// The elements that a piece should have: enough to keep a small device busy, and little memory.
const USUAL_PIECE: Range<usize> = 1 << 20..1 << 22;

pub struct Recipe {
    pub sink: NodeId,
    pub ending: Ending,
    /// The size of the axis, and the most of it that one piece should have.
    pub size: usize,
    pub length: usize,
    /// The nodes that are computed for each piece. One without an axis is computed whole.
    pub cuts: BTreeMap<(NodeId, Option<Axis>), Cut>,
    /// The stored values that they read, all or a piece of.
    inputs: Vec<(Value, Option<Axis>)>,
}

pub enum Ending {
    /// The sink is cut too, and a loop puts its pieces together.
    Loop(Cut),
    /// The sink is a view that reads only this range of its source's axis, which is the one piece.
    Slice(Axis, Range<usize>),
}

impl Recipe {
    /// `None` where the sink's heavy operands have to be stored.
    pub fn best(heaviness: &Heaviness<'_>, sink: NodeId) -> Option<Self> {
        let (graph, node) = (heaviness.graph, heaviness.graph.node(sink));
        let (number, &heavy) =
            node.operands.iter().enumerate().find(|(_, operand)| heaviness.is_heavy(operand.node))?;
        let (heavy_type, mut endings) = (graph.ty(heavy), Vec::new());
        let is_oversize = heaviness.region(heavy).is_some_and(|region| heaviness.is_oversize_region(region));
        if let Op::View(view) = &node.op {
            let dims = &node.types[0].dims;
            for axis in Axis::all_of(&heavy_type.dims).filter(|_| number == 0) {
                let reach = axis.reach(view.offset, steps(view, dims)).map(|(first, last)| first..last + 1);
                endings.extend(
                    reach.filter(|it| 2 * it.len() <= axis.size).map(|range| Ending::Slice(axis, range)),
                );
            }
            endings.extend(
                Axis::all_of(dims)
                    .filter_map(|axis| Cut::of_result(graph, node, axis, true))
                    .map(Ending::Loop),
            );
        } else if is_oversize
            || matches!(node.op, Op::Reduce { .. })
            || node.types[0].count() <= heavy_type.count() / LEAST_GROWTH
        {
            let cuts =
                Axis::all_of(&heavy_type.dims).filter_map(|axis| Cut::of_contraction(node, 1 + number, axis));
            endings.extend(cuts.map(Ending::Loop));
        }
        let recipes = endings.into_iter().filter_map(|ending| Self::new(heaviness, sink, ending));
        recipes
            .filter(|recipe| 2 * recipe.length <= recipe.size)
            .min_by_key(|recipe| recipe.drawbacks(heaviness))
    }

    fn new(heaviness: &Heaviness<'_>, sink: NodeId, ending: Ending) -> Option<Self> {
        let (graph, node) = (heaviness.graph, heaviness.graph.node(sink));
        let axes = match &ending {
            Ending::Loop(cut) => cut.operands.clone(),
            &Ending::Slice(axis, _) => {
                (0..node.operands.len()).map(|number| (number == 0).then_some(axis)).collect()
            }
        };
        let size = axes.iter().flatten().next()?.size;
        let mut recipe = Self { sink, ending, size, length: 0, cuts: BTreeMap::new(), inputs: Vec::new() };
        let mut waiting: Vec<_> = node.operands.iter().copied().zip(axes).collect();
        while let Some((value, axis)) = waiting.pop() {
            let (id, node) = (value.node, graph.node(value.node));
            if recipe.cuts.contains_key(&(id, axis)) {
                continue;
            }
            let is_computed = |id| heaviness.is_recomputed(id) || heaviness.is_statistic(id);
            let cut = match axis {
                Some(axis) if is_computed(id) || matches!(node.op, Op::View(_)) => {
                    let cuts_source = node.operands.first().is_some_and(|source| is_computed(source.node));
                    let cut = |cuts_source| Cut::of_result(graph, node, axis, cuts_source);
                    cut(cuts_source).or_else(|| cut(false))
                }
                None if heaviness.is_recomputed(id) && !heaviness.is_heavy(id) => Some(Cut::whole(node)),
                _ => None,
            };
            match cut {
                Some(cut) => {
                    waiting.extend(node.operands.iter().copied().zip(cut.operands.iter().copied()));
                    recipe.cuts.insert((id, axis), cut);
                }
                None if heaviness.is_heavy(id) || heaviness.is_oversize(id) => return None,
                None => recipe.inputs.push((value, axis)),
            }
            (recipe.cuts.len() <= MOST_CUTS).then_some(())?;
        }
        recipe.length = match &recipe.ending {
            Ending::Slice(_, range) => range.len(),
            Ending::Loop(_) => (size <= i32::MAX as usize).then(|| recipe.piece_length(heaviness))?,
        };
        Some(recipe)
    }

    pub fn inputs(&self) -> impl Iterator<Item = Value> {
        self.inputs.iter().map(|input| input.0)
    }

    pub fn shares_pieces_with(&self, other: &Self, heaviness: &Heaviness<'_>) -> bool {
        matches!((&self.ending, &other.ending), (Ending::Loop(_), Ending::Loop(_)))
            && self.cuts.keys().any(|key| heaviness.is_heavy(key.0) && other.cuts.contains_key(key))
    }

    /// The elements of the largest heavy value, for each place on the axis.
    fn elements_each(&self, heaviness: &Heaviness<'_>) -> usize {
        let heavy = self.cuts.keys().filter(|key| heaviness.is_heavy(key.0));
        heavy.map(|key| heaviness.graph.node(key.0).types[0].count() / self.size).max().unwrap_or(1)
    }

    /// The elements of the largest tensor that each piece reads all of, or adds to.
    fn elements_repeated(&self, heaviness: &Heaviness<'_>) -> usize {
        let reads_all = |cut: &Cut, node: NodeId| {
            let node = heaviness.graph.node(node);
            let whole = node.operands.iter().zip(&cut.operands).filter(|(_, axis)| axis.is_none());
            let counts = whole.map(|(&operand, _)| heaviness.graph.ty(operand).count());
            counts
                .chain(cut.result.is_none().then(|| node.types[0].count()))
                .max()
                .filter(|_| matches!(node.op, Op::Matmul(_)))
        };
        let last = if let Ending::Loop(cut) = &self.ending { reads_all(cut, self.sink) } else { None };
        self.cuts.iter().filter_map(|(key, cut)| reads_all(cut, key.0)).chain(last).max().unwrap_or(0)
    }

    /// A piece is at least twice what it reads again, so that the repeats cost less than the piece itself.
    fn piece_length(&self, heaviness: &Heaviness<'_>) -> usize {
        let (target, each) = (heaviness.target, self.elements_each(heaviness));
        let usual = (each * self.size / LEAST_GROWTH).clamp(USUAL_PIECE.start, USUAL_PIECE.end);
        let elements =
            usual.max(64 * target.costs.threads_to_fill()).max(2 * self.elements_repeated(heaviness));
        (elements.min(target.capabilities.max_allocation_bytes as usize / 16) / each).max(1)
    }

    /// The least is best: no loop, then no statistic from another loop, then small pieces and few repeats.
    fn drawbacks(&self, heaviness: &Heaviness<'_>) -> impl Ord + use<> {
        let statistics = self.inputs().filter(|input| heaviness.is_statistic(input.node)).count();
        let piece = (self.length * self.elements_each(heaviness)).max(USUAL_PIECE.end).next_power_of_two();
        (matches!(self.ending, Ending::Loop(_)), statistics, piece, self.elements_repeated(heaviness))
    }
}
