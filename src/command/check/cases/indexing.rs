//! Moving elements: transposes, padding, gathers, updates and scatters.

use vkpjrt::ir::Element;

use super::Checks;
use crate::check::case::{Array, Case, Known, random, tensor};

pub fn add(checks: &mut Checks) {
    for element in [Element::F32, Element::BF16, Element::Signed(8)] {
        checks.add(format!("transpose {element}"), move |case| transpose(case, element));
        checks.add(format!("pad, gather and update {element}"), move |case| {
            pad_gather_and_update(case, element)
        });
    }
    for (element, name, combine) in [
        (Element::F32, "add", (|old, new| old + new) as fn(f64, f64) -> f64),
        (Element::I32, "add", |old, new| old + new),
        (Element::F32, "maximum", f64::max),
        (Element::F16, "minimum", f64::min),
        (Element::I64, "add", |old, new| old + new),
    ] {
        let operation = format!("%combined = stablehlo.{name} %old, %new : tensor<{element}>");
        checks.add(format!("scatter {name} {element}"), move |case| {
            scatter(case, element, [97, 1, 20_000], &operation, combine)
        });
    }
    checks.add("scatter rows f32", |case| {
        let operation = "%combined = stablehlo.add %old, %new : tensor<f32>";
        scatter(case, Element::F32, [50, 4096, 40], operation, |old, new| old + new);
    });
    // No atomic does this, so the updates are sorted. Their order still makes no difference.
    checks.add("scatter by any function i64", |case| {
        let operations = "%either = stablehlo.or %old, %new : tensor<i64>
                          %both = stablehlo.and %old, %new : tensor<i64>
                          %combined = stablehlo.add %either, %both : tensor<i64>";
        scatter(case, Element::I64, [3000, 1, 6000], operations, |old, new| old + new);
    });
}

fn transpose(case: &mut Case, element: Element) {
    let ([rows, columns], from, to) =
        ([516, 260], tensor(element, &[516, 260]), tensor(element, &[260, 516]));
    let x = case.input("x", Array::whole(element, &from.dims, 0, 100));
    let known = Known::Near((0..x.len()).map(|at| x[at % rows * columns + at / rows]).collect(), 0.0);
    case.result(
        "transposed",
        format!("stablehlo.transpose %x, dims = [1, 0] : ({from}) -> {to}"),
        &to,
        known,
    );
}

fn pad_gather_and_update(case: &mut Case, element: Element) {
    let [table, padded, gathered, patch, scalar] =
        [&[61, 37][..], &[64, 73], &[200, 37], &[5, 37], &[]].map(|dims| tensor(element, dims));
    let x = case.input("x", Array::whole(element, &table.dims, 0, 100));
    case.input("fill", Array::new(element, &[], |_| 7.0));
    let pad = |at: usize| match (at / 73, at % 73) {
        (row @ 1..62, column) if column % 2 == 0 => x[(row - 1) * 37 + column / 2],
        _ => 7.0,
    };
    let operation = format!(
        "stablehlo.pad %x, %fill, low = [1, 0], high = [2, 0], interior = [0, 1]
           : ({table}, {scalar}) -> {padded}"
    );
    case.result("padded", operation, &padded, Known::Near((0..padded.count()).map(pad).collect(), 0.0));

    // Some are out of range, and are clamped.
    let rows =
        case.input("rows", Array::new(Element::I32, &[200, 1], |at| (random(1, at) % 70) as f64 - 4.0));
    let gather = |at: usize| x[rows[at / 37].clamp(0.0, 60.0) as usize * 37 + at % 37];
    let operation = format!(
        "\"stablehlo.gather\"(%x, %rows) <{{slice_sizes = array<i64: 1, 37>,
           dimension_numbers = #stablehlo.gather<
           offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}}>
           : ({table}, tensor<200x1xi32>) -> {gathered}"
    );
    case.result(
        "gathered",
        operation,
        &gathered,
        Known::Near((0..gathered.count()).map(gather).collect(), 0.0),
    );

    let new = case.input("patch", Array::whole(element, &patch.dims, 2, 100));
    case.input("start", Array::new(Element::I32, &[], |_| 11.0));
    let updated = [&x[..11 * 37], &new, &x[16 * 37..]].concat();
    let operation = format!(
        "stablehlo.dynamic_update_slice %x, %patch, %start, %start
           : ({table}, {patch}, tensor<i32>, tensor<i32>) -> {table}"
    );
    case.result("updated", operation, &table, Known::Near(updated, 0.0));
}

/// Many updates meet in each bin, and some fall outside all.
fn scatter(
    case: &mut Case,
    element: Element,
    [bins, width, count]: [usize; 3],
    combiner: &str,
    combine: fn(f64, f64) -> f64,
) {
    let [table, updates, scalar] =
        [&[bins, width][..], &[count, width], &[]].map(|dims| tensor(element, dims));
    let mut totals = case.input("table", Array::whole(element, &table.dims, 0, 100));
    let places = case.input(
        "places",
        Array::new(Element::I32, &[count, 1], |at| (random(1, at) % (bins as u64 + 2)) as f64),
    );
    let values = case.input("updates", Array::whole(element, &updates.dims, 2, 1000));
    for (at, &value) in values.iter().enumerate() {
        if let Some(total) = totals.get_mut(places[at / width] as usize * width + at % width) {
            *total = combine(*total, value);
        }
    }
    let operation = format!(
        "\"stablehlo.scatter\"(%table, %places, %updates) <{{scatter_dimension_numbers = #stablehlo.scatter<
           update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0],
             index_vector_dim = 1>}}> ({{
         ^bb0(%old: {scalar}, %new: {scalar}):
           {combiner}
           stablehlo.return %combined : {scalar}
         }}) : ({table}, tensor<{count}x1xi32>, {updates}) -> {table}"
    );
    case.result("totals", operation, &table, Known::Near(totals, 0.0));
}
