//! Kernels whose elements do not depend on each other: fused loops and updates.

use super::access::through_view;
use super::emitter::Emitter;
use super::index::Index;
use crate::ir::{Node, View, element_count};

/// Below this, four elements to a thread cost more to compile than they save.
const LEAST_FOR_QUADS: usize = 2048;

pub fn map<'t>(emitter: &Emitter<'t, '_>) {
    let store = |positions: &[Index<'t>]| emitter.store_outputs(positions, |_| ());
    let Some(stride) = transposed_stride(emitter) else {
        return for_each_run(emitter, emitter.output_count(), store);
    };
    // Blocks of four by four load as vectors one way and store as vectors the other.
    let quads = stride / 4;
    let across = [4, 2, 1].into_iter().find(|&across| quads.is_multiple_of(across)).unwrap_or(1);
    let bands = emitter.output_count() / (4 * stride);
    let down = [8, 4, 2, 1].into_iter().find(|&down| bands.is_multiple_of(down)).unwrap_or(1);
    emitter.threads(emitter.output_count() / 16, |thread| {
        // Neighbouring threads cover a patch, so that both sides use whole cache lines.
        let (rest, near_quad) = thread.divide(across);
        let (rest, near_band) = rest.divide(down);
        let (far_band, far_quad) = rest.divide(quads / across);
        let corner = (far_band * down + near_band) * (4 * stride) + (far_quad * across + near_quad) * 4;
        (0..4).for_each(|row| store(&[0, 1, 2, 3].map(|place| corner + row * stride + place)));
    });
}

/// The distance between outputs whose inputs are neighbours, when loading those together is cheaper.
fn transposed_stride(emitter: &Emitter<'_, '_>) -> Option<usize> {
    let (output, count) = (emitter.task.outputs[0].0, emitter.output_count());
    let dims = &emitter.graph.ty(output).dims;
    let light = count >= 16 * LEAST_FOR_QUADS && emitter.task.flops <= 16 * count as u64;
    let axes = (1..dims.len()).filter(|_| light).map(|axis| [dims[axis - 1], element_count(&dims[axis..])]);
    let pays = |sizes: &[usize; 2]| {
        let [down, along] = emitter.load_costs(output, *sizes);
        down < along && along >= 4
    };
    axes.filter(|sizes| sizes.iter().all(|size| size.is_multiple_of(4))).find(pays).map(|[_, stride]| stride)
}

/// The output already holds the target.
pub fn update(emitter: &Emitter<'_, '_>, node: &Node, view: &View) {
    let (update, indices) = (node.operands[1], &node.operands[2..]);
    let ty = emitter.graph.ty(update);
    for_each_run(emitter, ty.count(), |positions| {
        let targets: Vec<_> =
            positions.iter().map(|&at| through_view(emitter.graph, view, &ty.dims, indices, at).0).collect();
        let scalars: Vec<_> = positions.iter().map(|&at| emitter.element(update, at)).collect();
        emitter.store(0, &targets, &scalars);
    });
}

/// Gives each thread four neighbouring positions, or one of those left over.
pub fn for_each_run<'t>(emitter: &Emitter<'t, '_>, count: usize, body: impl Fn(&[Index<'t>])) {
    let quads = if count < LEAST_FOR_QUADS { 0 } else { count / 4 };
    let singles = count - 4 * quads;
    let quad = |thread: Index<'t>| body(&[0, 1, 2, 3].map(|place| thread * 4 + place));
    emitter.threads(quads + singles, |thread| match (quads, singles) {
        (0, _) => body(&[thread]),
        (_, 0) => quad(thread),
        _ => {
            let number = emitter.number(thread);
            emitter.when(number.lt(quads as u32), || quad(emitter.index(number, quads)));
            emitter.when(number.ge(quads as u32), || {
                body(&[emitter.index(number - quads as u32, singles) + 4 * quads])
            });
        }
    });
}
