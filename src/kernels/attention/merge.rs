//! The last kernel of split attention: it rescales the parts to one largest logit, and adds them.

use super::finish::Row;
use super::online::{Statistics, float, larger};
use super::{Attention, Config};
use crate::index::Index;
use crate::kernels::Scratch;
use crate::kernels::emitter::Emitter;
use crate::kernels::gemm::{current, split_k};
use crate::spirv::Scalar;

pub(in crate::kernels) fn merge_parts<'t>(emitter: &Emitter<'t, '_>, config: &Config) {
    let (attention, code) = (Attention::new(emitter, config), emitter.code);
    let (product, vector) = (attention.output, split_k::vector(attention.output.shape));
    let of_part = |row: Index<'t>| {
        let load = |which| emitter.load_from(emitter.scratch(Scratch::Statistics), row * 2 + which).value();
        Statistics { largest: load(0), sum: load(1) }
    };
    split_k::combine_parts(&product, |parts| {
        let [largest, sum] = [f32::NEG_INFINITY, 0.0].map(|initial| code.variable(float(code.f32(initial))));
        parts.for_each(|row, _| largest.set(float(larger(largest.get().value(), of_part(row).largest))));
        let largest = largest.get().value();
        parts.for_each(|row, exists| {
            sum.set(float(sum.get().value() + exists.select(of_part(row).sum_below(largest), 0.0)))
        });
        let statistics = Statistics { largest, sum: sum.get().value() };
        let totals = product.accumulators(1, vector).concat();
        parts.for_each(|row, exists| {
            let own =
                parts.totals(row).into_iter().map(|total| Scalar::select(exists, total, product.zero()));
            product.accumulate(&totals, float(of_part(row).share_of(statistics)), &own.collect::<Vec<_>>());
        });
        let row = Row { query: parts.row, statistics, totals: current(&totals) };
        let columns: Vec<_> = (0..vector).map(|place| parts.column + place).collect();
        attention.averages(parts.batch, &[row], &columns).concat()
    });
}
