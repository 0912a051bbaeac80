//! Data movement as index arithmetic: which operand elements make up an element of a node.
//!
//! Fusion and code generation both ask here, so they cannot disagree. Every position given is inside
//! its tensor, even where its tests fail, so a load needs no branch.

use rustc_hash::FxHashSet;

use super::{Index, Indices, Within};
use crate::ir::{Graph, Node, Op, Value, View, element_count};

/// One element of a tensor.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub value: Value,
    pub at: Index<'a>,
}

/// What one element of an inlined node is computed from.
#[derive(Default)]
pub struct Access<'a> {
    /// For data movement, the result is the first of these whose tests all hold, or else the last.
    pub operands: Vec<(Entry<'a>, Vec<Within<'a>>)>,
    /// The elements that the positions above depend on.
    pub indices: Vec<Entry<'a>>,
}

pub fn access<'a>(graph: &Graph, node: &Node, at: Index<'a>) -> Access<'a> {
    let mut access = Access::default();
    let mut read = |value, at, tests: Vec<Within<'a>>| {
        if !tests.iter().any(|test| test.never_holds()) {
            access.operands.push((Entry { value, at }, tests));
        }
    };
    let dims = &node.types[0].dims;
    match &node.op {
        Op::View(view) => {
            let (position, indices) = through_view(graph, view, dims, &node.operands[1..], at);
            read(node.operands[0], position, Vec::new());
            access.indices = indices;
        }
        Op::Pad { low, step } => {
            let (position, tests) = through_padding(dims, &graph.ty(node.operands[0]).dims, low, step, at);
            let certain = tests.is_empty();
            read(node.operands[0], position, tests);
            if !certain {
                read(node.operands[1], at.arena().constant(0), Vec::new());
            }
        }
        &Op::Concatenate { axis } => {
            let (mut low, step) = (vec![0; dims.len()], vec![1; dims.len()]);
            for &part in &node.operands {
                let part_dims = &graph.ty(part).dims;
                let (position, tests) = through_padding(dims, part_dims, &low, &step, at);
                read(part, position, tests);
                low[axis] += part_dims[axis];
            }
        }
        _ => node.operands.iter().for_each(|&operand| read(operand, at, Vec::new())),
    }
    access
}

/// The position that a view of these dimensions gives to `at`, and the index elements that it reads.
pub fn through_view<'a>(
    graph: &Graph,
    view: &View,
    dims: &[usize],
    indices: &[Value],
    at: Index<'a>,
) -> (Index<'a>, Vec<Entry<'a>>) {
    let mut position = at.arena().constant(0).offset(view.offset);
    let mut axes =
        dims.iter().copied().zip(view.strides.iter().copied()).rev().filter(|axis| axis.0 > 1).peekable();
    let mut rest = at;
    while let Some((mut size, stride)) = axes.next() {
        while let Some((outer, _)) = axes.next_if(|axis| axis.1 == stride * size as i64) {
            size *= outer;
        }
        let coordinate;
        (rest, coordinate) = if axes.peek().is_some() { rest.divide(size) } else { (rest, rest) };
        position = position + coordinate.scaled(stride);
    }
    let indices: Vec<_> =
        indices.iter().map(|&value| behind_static_views(graph, Entry { value, at })).collect();
    for (shift, index) in view.shifts.iter().zip(&indices) {
        position = position + index.at.read(index.value, shift.max).scaled(shift.stride);
    }
    (position.recombined(), indices)
}

/// Index tensors are broadcast; going behind that shows when neighbours share an index.
pub fn behind_static_views<'a>(graph: &Graph, element: Entry<'a>) -> Entry<'a> {
    let node = graph.node(element.value.node);
    match &node.op {
        Op::View(view) if view.shifts.is_empty() => {
            let (at, _) = through_view(graph, view, &node.types[0].dims, &[], element.at);
            Entry { value: node.operands[0], at }
        }
        _ => element,
    }
}

fn through_padding<'a>(
    dims: &[usize],
    source: &[usize],
    low: &[usize],
    step: &[usize],
    at: Index<'a>,
) -> (Index<'a>, Vec<Within<'a>>) {
    let (mut position, mut tests, mut rest) = (at.arena().constant(0), Vec::new(), at);
    let mut end = dims.len();
    while end > 0 {
        // Neighbouring axes without padding count as one.
        let plain = (0..end).rev().take_while(|&axis| dims[axis] == source[axis]).count();
        let start = end - plain.max(1);
        let mut coordinate;
        (rest, coordinate) =
            if start > 0 { rest.divide(element_count(&dims[start..end])) } else { (rest, rest) };
        if plain == 0 {
            let (inside, test) =
                coordinate.offset(-(low[start] as i64)).confine((source[start] - 1) * step[start] + 1);
            let between;
            (coordinate, between) = inside.divide(step[start]);
            tests.extend(test.into_iter().chain(between.confine(1).1));
        }
        position = position + coordinate * element_count(&source[end..]);
        end = start;
    }
    (position.recombined(), tests)
}

/// Where any of these tests fails, the element is a zero that padding put there.
pub fn zero_padding_tests<'a>(graph: &Graph, mut entry: Entry<'a>) -> Vec<Within<'a>> {
    // Bounds the time, for stored values lengthen the chain at no cost to the kernel.
    const MOST_STEPS: usize = 12;
    let mut tests = Vec::new();
    for _ in 0..MOST_STEPS {
        let node = graph.node(entry.value.node);
        entry = match &node.op {
            Op::View(view) if view.shifts.is_empty() => behind_static_views(graph, entry),
            Op::Keep => Entry { value: node.operands[0], ..entry },
            Op::Pad { low, step } if matches!(graph.node(node.operands[1].node).op, Op::Splat(0)) => {
                let (value, dims) = (node.operands[0], &node.types[0].dims);
                let (at, inside) = through_padding(dims, &graph.ty(value).dims, low, step, entry.at);
                tests.extend(inside);
                Entry { value, at }
            }
            _ => break,
        };
    }
    tests
}

/// What it costs to load four neighbours along the rows and along the columns of `[_, rows, columns]`,
/// when the `is_stored` values are in memory. One aligned vector costs 1, and four unaligned neighbours cost 2.
pub fn load_costs(
    graph: &Graph,
    value: Value,
    [rows, columns]: [usize; 2],
    is_stored: &dyn Fn(Value) -> bool,
) -> [usize; 2] {
    let indices = Indices::default();
    let matrix = indices.variable(graph.ty(value).count() / (rows * columns)) * (rows * columns);
    [([rows, columns], [columns, 1]), ([columns, rows], [1, columns])].map(|([along, across], strides)| {
        if along < 4 {
            return usize::MAX;
        }
        let first =
            matrix + indices.variable(along / 4) * (4 * strides[0]) + indices.variable(across) * strides[1];
        let neighbours = (0..4).map(|place| Entry { value, at: first + place * strides[0] });
        let mut quads = FxHashSet::default();
        let mut loads = stored_entries(graph, neighbours, is_stored);
        loads.retain(|Entry { value, at }| {
            quads.insert((*value, at.offset(-at.sum().constant.rem_euclid(4)).id))
        });
        loads.iter().map(|load| if load.at.place_in_group(4).is_some() { 1 } else { 2 }).sum()
    })
}

/// The elements of `is_stored` values that these are computed from, each once. Templates' results are skipped.
pub fn stored_entries<'a>(
    graph: &Graph,
    entries: impl IntoIterator<Item = Entry<'a>>,
    is_stored: &dyn Fn(Value) -> bool,
) -> Vec<Entry<'a>> {
    let mut pending: Vec<_> = entries.into_iter().collect();
    let (mut seen, mut stored) = (FxHashSet::default(), Vec::new());
    while let Some(entry @ Entry { value, at }) = pending.pop() {
        let node = graph.node(value.node);
        if !seen.insert((value, at.id)) {
            continue;
        } else if is_stored(value) {
            stored.push(entry);
        } else if !matches!(
            node.op,
            Op::Reduce { .. } | Op::Matmul(_) | Op::Attention { .. } | Op::FftPass(_)
        ) {
            pending.extend(access(graph, node, at).operands.into_iter().map(|(operand, _)| operand));
        }
    }
    stored
}
