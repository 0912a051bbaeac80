//! Candidates for the groups whose threads hardly cooperate: maps, updates, scans and merges.

use super::{Candidate, Problem};
use crate::ir::{Op, element_count};
use crate::kernels::Template;
use crate::kernels::map::Blocks;

/// Below this, four elements to a thread cost more to compile than they save.
pub const LEAST_FOR_QUADS: usize = 2048;

impl Problem<'_> {
    pub fn map_candidates(self) -> Vec<Candidate> {
        let transposing = self.blocks().map(|blocks| {
            let threads = blocks.threads(self.group.output_count());
            self.streaming(Template::Transpose(blocks), self.workgroup_size(threads))
        });
        transposing.into_iter().chain(self.by_vectors(|vector| Template::Map { vector })).collect()
    }

    pub fn single_candidates(self) -> Vec<Candidate> {
        let count = self.group.output_count();
        let only = |template, threads| vec![self.streaming(template, self.workgroup_size(threads))];
        match self.group.root_node().op {
            Op::LinearAlgebra(problem) => self.linear_algebra_candidates(problem),
            Op::Update(_) => self.by_vectors(|vector| Template::Update { vector }),
            Op::Scatter { collisions, ref combiner } => self.scatter_candidates(collisions, combiner),
            Op::Scan { length, inner: 1, .. } => {
                only(Template::Scan { vector: if length.is_multiple_of(4) { 4 } else { 1 } }, count / length)
            }
            Op::Scan { length, inner, .. } => {
                let fills = count / length >= 4 * self.target.costs.threads_to_fill();
                let vector = if inner.is_multiple_of(4) && fills { 4 } else { 1 };
                only(Template::Scan { vector }, count / (length * vector))
            }
            Op::MapColumns { ref function, .. } => {
                // Four columns would not fit a GPU thread's registers.
                let columns = count / function.results().len();
                let vector = if self.on_cpu() && columns.is_multiple_of(4) { 4 } else { 1 };
                only(Template::MapColumns { vector }, columns / vector)
            }
            Op::SortBlocks { .. } => self.sort_candidates(),
            Op::Merge { length, tile, .. } => only(Template::Merge, count / length * length.div_ceil(tile)),
            _ => unreachable!("no template computes {}", self.group),
        }
    }

    /// A quad to a thread if there are enough elements, and then one to a thread.
    pub fn by_vectors(self, template: impl Fn(usize) -> Template) -> Vec<Candidate> {
        let count = self.group.elements();
        let candidate =
            |vector| self.streaming(template(vector), self.workgroup_size(count / vector + count % vector));
        [4, 1].into_iter().filter(|&vector| vector == 1 || count >= LEAST_FOR_QUADS).map(candidate).collect()
    }

    /// The output as matrices whose columns are neighbours in the input, when loading those together is cheaper.
    fn blocks(self) -> Option<Blocks> {
        let (output, count) = (self.group.outputs[0], self.group.output_count());
        let dims = &self.group.graph.ty(output).dims;
        let is_light = count >= 16 * LEAST_FOR_QUADS && self.group.flops <= 16 * count as u64;
        let matrices =
            (1..dims.len()).filter(|_| is_light).map(|axis| [dims[axis - 1], element_count(&dims[axis..])]);
        let pays = |matrix: &[usize; 2]| {
            let [down, along] = self.group.load_costs(output, *matrix);
            down < along && along >= 4
        };
        let matrix = matrices
            .filter(|matrix| matrix.iter().all(|&size| size.is_multiple_of(4) || size > 12))
            .find(pays)?;
        Some(Blocks { matrix, patch: [patch(matrix[0], 8), patch(matrix[1], 4)] })
    }
}

/// The blocks of a patch along an axis of this size: a divisor, or else few enough to waste little.
fn patch(size: usize, most: usize) -> usize {
    let blocks = size.div_ceil(4);
    let fits = |&near: &usize| {
        near <= most && (blocks.is_multiple_of(near) || (!size.is_multiple_of(4) && blocks >= 8 * near))
    };
    [8, 4, 2].into_iter().find(fits).unwrap_or(1)
}
