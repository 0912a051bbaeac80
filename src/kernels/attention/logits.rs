//! One attention as a kernel sees it: its two products, and what lies between them for one query and key.

use super::Config;
use crate::index::{Index, Within};
use crate::ir::{Op, Softmax, Value};
use crate::kernels::emitter::Emitter;
use crate::kernels::gemm::Product;
use crate::spirv::{self, Scalar};

pub(super) struct Attention<'e, 't, 'c> {
    pub emitter: &'e Emitter<'t, 'c>,
    pub config: &'e Config,
    pub output: Product<'e, 't, 'c>,
    pub scores: Option<Product<'e, 't, 'c>>,
    pub softmax: Softmax,
    logits: Value,
    visible: Value,
    factors: Value,
}

/// The position of one query and key among the logits. A query past the last stands for another.
#[derive(Clone, Copy)]
pub(super) struct Cell<'t, 'c> {
    at: Index<'t>,
    key_exists: Option<Within<'t>>,
    /// A word, and the bit of it that says whether the key counts, once that is known.
    pub counts: Option<(spirv::Value<'c>, u32)>,
}

impl<'e, 't, 'c> Attention<'e, 't, 'c> {
    pub fn new(emitter: &'e Emitter<'t, 'c>, config: &'e Config) -> Self {
        let node = emitter.graph.node(config.output.product.node);
        let (&Op::Attention { softmax, .. }, &[logits, _, visible, factors]) = (&node.op, &node.operands[..])
        else {
            unreachable!("{node} is not attention")
        };
        let product = |arrangement| Product::new(emitter, arrangement);
        let (output, scores) = (product(config.output), config.scores.map(product));
        Self { emitter, config, output, scores, softmax, logits, visible, factors }
    }

    /// A loop over the tiles of keys that one part has.
    pub fn for_each_turn(&self, body: impl FnOnce(Index<'t>)) {
        self.output.for_each_step(self.config.tiling.keys(), body)
    }

    /// The batch counts the parts of a split, and the key is one of that part's.
    pub fn cell(&self, batch: Index<'t>, query: Index<'t>, key: Index<'t>) -> Cell<'t, 'c> {
        let [batch, key] = self.output.in_whole(batch, key);
        self.cell_of_whole(batch, query, key)
    }

    pub fn cell_of_whole(&self, batch: Index<'t>, query: Index<'t>, key: Index<'t>) -> Cell<'t, 'c> {
        let whole = self.output.unsplit().shape;
        let (key, key_exists) = key.confine(whole.depth);
        Cell {
            at: (batch * whole.rows + query.confine(whole.rows).0) * whole.depth + key,
            key_exists,
            counts: None,
        }
    }

    /// Whether the kernel's main loop gives the key any weight.
    pub fn counts(&self, cell: Cell<'t, 'c>) -> spirv::Value<'c> {
        if let Some((word, bit)) = cell.counts {
            return (word & (1 << bit)).not_equal(0);
        }
        let exists = self.emitter.all_hold(cell.key_exists);
        if self.config.skips { exists & self.is_visible(cell) } else { exists }
    }

    fn is_visible(&self, cell: Cell<'t, 'c>) -> spirv::Value<'c> {
        self.emitter.element(self.visible, cell.at).value()
    }

    /// The cell's logit, from its score if the kernel computes those. A key that does not count gets minus
    /// infinity.
    pub fn logit(&self, cell: Cell<'t, 'c>, score: Option<Scalar<'c>>) -> spirv::Value<'c> {
        self.scores.iter().zip(score).for_each(|(scores, score)| self.emitter.provide(scores.result, score));
        let mut logit = self.emitter.element(self.logits, cell.at).value();
        if !self.config.skips {
            logit = self.is_visible(cell).select(logit, f64::from(f32::from_bits(self.softmax.hidden_logit)));
        }
        self.counts(cell).select(logit, f64::NEG_INFINITY)
    }

    /// A weight times what the program multiplies it by after the softmax, as dropout does.
    pub fn factored(&self, cell: Cell<'t, 'c>, weight: spirv::Value<'c>) -> spirv::Value<'c> {
        match self.emitter.graph.op(self.factors) {
            &Op::Splat(bits) if bits == u64::from(1f32.to_bits()) => weight,
            _ => weight * self.emitter.element(self.factors, cell.at).value(),
        }
    }
}
