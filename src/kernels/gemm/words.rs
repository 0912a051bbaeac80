//! Products of `i8` by integer dot products: four neighbours along the depth are multiplied as one word.

use super::Product;
use crate::index::Index;
use crate::ir::{Binary, Element};
use crate::spirv::{Scalar, Variable};
use crate::target::Family;

impl<'t, 'c> Product<'_, 't, 'c> {
    /// Whether this is a product of `i8`, on a GPU that has integer dot products.
    pub(super) fn has_dot_products(&self) -> bool {
        let (graph, target) = (self.emitter.graph, self.emitter.code.target());
        let operands = self.arrangement.product.operands(graph);
        target.capabilities.integer_dot_product
            && target.family == Family::Gpu
            && self.element == Element::I32
            && operands.iter().all(|&operand| graph.ty(operand).element == Element::Signed(8))
    }

    /// As [`Self::load_quad`], but it gives words, and the depths of the origin and the panel count words.
    pub(super) fn load_quad_of_words(
        &self,
        side: usize,
        batch: Index<'t>,
        origin: [Index<'t>; 2],
        panel: [usize; 2],
        number: Index<'t>,
    ) -> [Scalar<'c>; 4] {
        let [line, word] = self.quad_origin(side, panel, number);
        let (line, depth) = (origin[0] + line, (origin[1] + word) * 4);
        let along_depth = self.layout(side).along_depth;
        // In the order of memory, so that neighbours share their loads.
        let place =
            |at: usize| if along_depth { [line, depth + at] } else { [line + at % 4, depth + at / 4] };
        let bytes = self.load_all(side, batch, &std::array::from_fn::<_, 16, _>(place));
        let words = words(&bytes, if along_depth { 1 } else { 4 });
        [0, 1, 2, 3].map(|place| words[place])
    }

    /// As [`Self::accumulate`], of words.
    pub(super) fn accumulate_words(&self, totals: &[Variable<'c>], left: Scalar<'c>, rights: &[Scalar<'c>]) {
        for (total, &right) in totals.iter().zip(rights) {
            total.set(left.dot_of_bytes(right).binary(Binary::Add, total.get()));
        }
    }
}

/// Makes `[depth, lines]` bytes into `[depth / 4, lines]` words.
pub(super) fn words<'c>(bytes: &[Scalar<'c>], lines: usize) -> Vec<Scalar<'c>> {
    let word =
        |four: &[Scalar<'c>], line| Scalar::from_bytes([0, 1, 2, 3].map(|depth| four[depth * lines + line]));
    bytes.chunks(4 * lines).flat_map(|four| (0..lines).map(move |line| word(four, line))).collect()
}
