//! Decides which programs get kernels that take their sizes at run time.
//!
//! A program with unknown sizes always does. JAX instead compiles a function again for each shape, so static
//! programs are matched by their outline: what they compute, with every size left out. The first size of an
//! outline gets kernels of its own, and later ones share.

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::ir::{Digest, Graph, Op, Program};
use crate::kernels::is_round;
use crate::runtime::{Device, SizeChoice};
use crate::store::digest_of;

/// Whoever pads to sizes such as 128, 256 and 512 has few of them, and wants the fastest kernel for each.
const MOST_FIXED_IF_ROUND: usize = 8;
/// Past this, the client forgets them all.
const MOST_OUTLINES: usize = 4096;

#[derive(Default)]
pub struct Outlines(Mutex<FxHashMap<Digest, History>>);

#[derive(Default)]
struct History {
    /// For each program that got fixed kernels, the sizes of all its parameters and results.
    fixed: Vec<Vec<usize>>,
    has_varied: bool,
}

impl Device {
    /// Asking again about the same program gives the same answer.
    pub(super) fn sizes_vary(&self, program: &Program) -> bool {
        match self.settings().sizes {
            SizeChoice::Auto => {
                program.is_specialization || self.state().memory_cache.outlines.varies(program)
            }
            choice => choice == SizeChoice::Varying,
        }
    }
}

impl Outlines {
    fn varies(&self, program: &Program) -> bool {
        let ports = || program.signature.parameters.iter().chain(&program.signature.results);
        let ranks: Vec<_> = ports().map(|port| (port.ty.element, port.ty.dims.len())).collect();
        let outline = digest_of(&(&program.name, ranks, operations(&program.graph)));
        let mut outlines = self.0.lock();
        if outlines.len() >= MOST_OUTLINES && !outlines.contains_key(&outline) {
            outlines.clear();
        }
        outlines.entry(outline).or_default().varies(ports().flat_map(|port| port.ty.dims.clone()).collect())
    }
}

impl History {
    fn varies(&mut self, sizes: Vec<usize>) -> bool {
        if self.fixed.contains(&sizes) {
            return false;
        }
        let mut changes = self.fixed.iter().take(1).flatten().zip(&sizes).filter(|(first, own)| first != own);
        let are_round = changes.all(|(_, &size)| is_round(size) || size.is_power_of_two());
        self.has_varied |= self.fixed.len() >= if are_round { MOST_FIXED_IF_ROUND } else { 1 };
        if !self.has_varied {
            self.fixed.push(sizes);
        }
        self.has_varied
    }
}

/// Constants and data movement come and go with the sizes, so they are left out.
fn operations(graph: &Graph) -> Vec<String> {
    let describe = |op: &Op| match op {
        Op::Splat(_) | Op::Constant(_) | Op::Iota | Op::View(_) | Op::Pad { .. } | Op::Keep => Vec::new(),
        Op::Map(op) => vec![format!("{op:?}")],
        _ => [op.name().to_owned()]
            .into_iter()
            .chain(op.graphs().into_iter().flat_map(|it| operations(it)))
            .collect(),
    };
    graph.nodes().flat_map(|(_, node)| describe(&node.op)).collect()
}

#[cfg(test)]
mod tests {
    fn varying(lengths: &[usize]) -> Vec<usize> {
        let mut history = super::History::default();
        lengths.iter().copied().filter(|&length| history.varies(vec![length, 100])).collect()
    }

    #[test]
    fn the_first_size_stays_fixed() {
        assert_eq!(varying(&[17, 17, 5, 9, 17, 64, 5, 9]), [5, 9, 64, 5, 9]);
    }

    #[test]
    fn eight_round_sizes_stay_fixed() {
        assert_eq!(varying(&[1, 4, 16, 64, 96, 128, 256, 512, 1024, 96]), [1024]);
        assert_eq!(varying(&[64, 128, 256, 100, 512]), [100, 512]);
    }
}
