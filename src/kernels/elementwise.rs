//! Kernels whose elements do not depend on each other: fused loops and updates.

use super::access::through_view;
use super::emitter::Emitter;
use super::index::Index;
use crate::ir::{Node, View, element_count};

/// Below this, four elements to a thread cost more to compile than they save.
const LEAST_FOR_QUADS: usize = 2048;

pub fn map<'t>(emitter: &Emitter<'t, '_>) {
    match transposed_axes(emitter) {
        Some(sizes) => in_blocks(emitter, sizes),
        None => for_each_run(emitter, emitter.output_count(), |run| emitter.store_outputs(run, |_| ())),
    }
}

/// Blocks of four by four load as vectors one way and store as vectors the other.
fn in_blocks(emitter: &Emitter<'_, '_>, [rows, columns]: [usize; 2]) {
    let outputs: Vec<_> = emitter.task.outputs.iter().map(|output| output.0).collect();
    // Neighbouring threads cover a patch, so that both sides use whole cache lines.
    let patch = |size: usize, most: usize| {
        let blocks = size.div_ceil(4);
        let fits = |&near: &usize| {
            near <= most && (blocks.is_multiple_of(near) || (!size.is_multiple_of(4) && blocks >= 8 * near))
        };
        let near = [8, 4, 2].into_iter().find(fits).unwrap_or(1);
        (near, blocks.div_ceil(near))
    };
    let ((down, bands), (across, patches)) = (patch(rows, 8), patch(columns, 4));
    let matrices = emitter.output_count() / (rows * columns);
    emitter.threads(matrices * down * bands * across * patches, |thread| {
        let (rest, near_column) = thread.divide(across);
        let (rest, near_row) = rest.divide(down);
        let (rest, far_column) = rest.divide(patches);
        let (matrix, far_row) = rest.divide(bands);
        let corner = [(far_row * down + near_row) * 4, (far_column * across + near_column) * 4];
        let cell = |number: usize| {
            let (row, row_test) = (corner[0] + number / 4).confine(rows);
            let (column, column_test) = (corner[1] + number % 4).confine(columns);
            ((matrix * rows + row) * columns + column, row_test.into_iter().chain(column_test))
        };
        let (positions, tests): (Vec<_>, Vec<_>) = (0..16).map(cell).unzip();
        emitter.load_runs_of(&outputs, &positions);
        for (positions, tests) in positions.chunks(4).zip(tests.chunks(4)) {
            emitter.store_existing(positions, tests, |_| ());
        }
    });
}

/// The output as matrices whose columns are neighbours in the input, when loading those together is cheaper.
fn transposed_axes(emitter: &Emitter<'_, '_>) -> Option<[usize; 2]> {
    let (output, count) = (emitter.task.outputs[0].0, emitter.output_count());
    let dims = &emitter.graph.ty(output).dims;
    let light = count >= 16 * LEAST_FOR_QUADS && emitter.task.flops <= 16 * count as u64;
    let axes = (1..dims.len()).filter(|_| light).map(|axis| [dims[axis - 1], element_count(&dims[axis..])]);
    let pays = |sizes: &[usize; 2]| {
        let [down, along] = emitter.load_costs(output, *sizes);
        down < along && along >= 4
    };
    axes.filter(|sizes| sizes.iter().all(|&size| size.is_multiple_of(4) || size > 12)).find(pays)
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
