//! What GEMM and attention both choose: how to read the operands, split the depth and unroll the epilogue.

use super::{Candidate, Problem};
use crate::compiler::parts::cut_into_parts;
use crate::ir::{MatmulShape, Op};
use crate::kernels::gemm::{Arrangement, LEFT, OperandLayout, Oriented, RIGHT, Split, split_k};
use crate::kernels::{Anchor, Config, Template};
use crate::target::Cost;

/// Bounds the time of one workgroup, and keeps its loop under the strictest driver's limit.
const DEEPEST_PART: usize = 1 << 16;
pub const MOST_PARTS: usize = 64;
/// The most instructions that the copies of an epilogue may have together.
const EPILOGUE_BUDGET: usize = 1024;
/// Below this, all candidates take about as long.
const LEAST_TO_TUNE: usize = 1 << 24;

/// About this many parts, each a multiple of `step` deep.
pub fn split(depth: usize, parts: usize, step: usize) -> Split {
    match parts.max(depth.div_ceil(DEEPEST_PART)) {
        1 => Split::whole(depth),
        parts => match cut_into_parts(depth, parts, step) {
            (1, _) => Split::whole(depth),
            (parts, depth) => Split { parts, depth },
        },
    }
}

impl Problem<'_> {
    /// The operands as they lie, and the whole depth.
    pub fn arrangement(self, product: Oriented) -> Arrangement {
        let operands = [LEFT, RIGHT].map(|side| {
            let [along_lines, along_depth] = self.operand_costs(product, side);
            // On a tie, the operand's last axis wins.
            OperandLayout {
                along_depth: along_depth < along_lines
                    || (along_depth == along_lines && product.has_depth_last(side)),
                aligned: along_lines.min(along_depth) == 1,
                vector: self.widest_vector(product.operands(self.group.graph)[side]),
                packed: false,
            }
        });
        let split = Split::whole(product.shape(self.group.graph).depth);
        Arrangement { product, operands, split, variations: self.variations(product, operands) }
    }

    /// What it costs to load four neighbours along an operand's lines, and along its depth.
    pub fn operand_costs(self, product: Oriented, side: usize) -> [usize; 2] {
        let (shape, operand) = (product.shape(self.group.graph), product.operands(self.group.graph)[side]);
        let lines = shape.lines()[side];
        if product.has_depth_last(side) {
            return self.group.load_costs(operand, [lines, shape.depth]);
        }
        let [along_depth, along_lines] = self.group.load_costs(operand, [shape.depth, lines]);
        [along_lines, along_depth]
    }

    /// How many of a thread's quads of totals get a copy of the epilogue.
    pub fn epilogue_quads(self, split: Split, quads: usize) -> usize {
        let fitting = (EPILOGUE_BUDGET / (4 * self.epilogue_instructions())).max(1);
        if split.parts > 1 { quads } else { quads.min(1 << fitting.ilog2()) }
    }

    /// Adds the kernel that combines the parts, if the product is split.
    pub fn with_parts_combined(
        self,
        mut kernels: Vec<(Config, Cost)>,
        arrangement: Arrangement,
        template: Template,
    ) -> Candidate {
        let (graph, costs, parts) = (self.group.graph, &self.target.costs, arrangement.split.parts);
        if parts > 1 {
            let shape = self.planned_shape(arrangement.product);
            let threads = shape.tile_count([1, split_k::vector(shape)]);
            let each = split_k::parts_type(graph, arrangement).element.bytes();
            let cost = costs.bytes((2 * parts * shape.tile_count([1, 1]) * each) as u64)
                + costs.round_trips(parts.div_ceil(split_k::PARTS_AT_ONCE) as u64);
            kernels.push((self.config(template, self.workgroup_size(threads)), cost));
        }
        Candidate { kernels }
    }

    /// The cheapest candidate without a split that is not needed, and one with it if that is cheaper still.
    pub fn with_best_split(
        self,
        product: Oriented,
        step: usize,
        candidate: impl Fn(Split) -> Candidate,
    ) -> Vec<Candidate> {
        let depth = self.planned_shape(product).depth;
        let counts = (0..=MOST_PARTS.ilog2())
            .map(|power| 1 << power)
            .filter(|&parts| parts == 1 || depth >= 2 * step * parts);
        let all: Vec<_> = counts.map(|parts| candidate(self.split(product, parts, step))).collect();
        let best = (0..all.len()).min_by_key(|&number| self.total_cost(&all[number]).nanoseconds());
        all.into_iter()
            .enumerate()
            .filter(|&(number, _)| number == 0 || Some(number) == best)
            .map(|it| it.1)
            .collect()
    }

    /// What a product's timings may be shared under: its types, its layouts and its sizes to a factor of two.
    pub fn tuning_key(self) -> Option<String> {
        let (graph, describe) = (self.group.graph, |product| self.describe(product));
        let (Anchor::Matmul(node) | Anchor::Attention { node, .. }) = self.group.anchor else { return None };
        let (Op::Matmul(shape) | Op::Attention { shape, .. }) = graph.node(node).op else { return None };
        (shape.multiplications() >= LEAST_TO_TUNE).then(|| {
            let own = describe(Oriented::as_written(node));
            let mut key = format!("{} {own}", graph.node(node).op.name());
            if let Anchor::Attention { scores: Some(scores), .. } = self.group.anchor {
                key += &format!(" after {}", describe(scores));
            }
            key
        })
    }

    fn describe(self, product: Oriented) -> String {
        let graph = self.group.graph;
        let MatmulShape { batch, rows, columns, depth } = product.shape(graph);
        let [batch, rows, columns, depth] = [batch, rows, columns, depth].map(usize::next_power_of_two);
        let [left, right] = [LEFT, RIGHT].map(|side| {
            let (layout, operand) = (self.arrangement(product).operands[side], product.operands(graph)[side]);
            let direction = if layout.along_depth { "by depth" } else { "by lines" };
            let alignment = if layout.aligned { "" } else { " unaligned" };
            // A prologue, such as a convolution's padding, favours other tiles than a plain load does.
            let size = self.element_instructions(&[operand]).next_power_of_two();
            format!("{} {direction}{alignment} in {size} instructions", graph.ty(operand).element)
        });
        let (shape, sum) =
            (MatmulShape { batch, rows, columns, depth }, graph.ty(product.node.result(0)).element);
        format!("up to {shape} in {sum} of {left} and {right}")
    }
}
