//! Work along an axis: reductions, softmax, scans, sorts and FFTs.

use std::f64::consts::TAU;

use vkpjrt::ir::{Element, Float};

use super::Checks;
use crate::check::case::{Array, Case, Known, tensor, uniform};

pub fn add(checks: &mut Checks) {
    for dims @ [rows, columns] in [[512, 12], [67, 1021], [1, 200_000]] {
        for element in [Element::F32, Element::I64] {
            checks.add(format!("sums {rows}x{columns} {element}"), move |case| sums(case, element, dims));
        }
        checks.add(format!("argmax {rows}x{columns} f32"), move |case| argmax(case, dims));
        checks.add(format!("scan {rows}x{columns} f32"), move |case| scan(case, dims));
    }
    checks.add("softmax f32", |case| {
        let ty = tensor(Element::F32, &[1, 64, 1000]);
        let mut x =
            case.input("scores", Array::new(Element::F32, &ty.dims, |at| uniform(0, at, [-5.0, 5.0])));
        x.chunks_mut(1000).for_each(softmax);
        case.code(softmax_code([1, 64, 1000]));
        case.expect("weights", &ty, Known::Near(x, 1e-7));
    });
    for dims @ [rows, columns] in [[300, 7], [30, 500], [1, 20_000]] {
        checks.add(format!("sort {rows}x{columns} f32"), move |case| sort(case, dims));
    }
    for length in [8, 360, 1024] {
        checks.add(format!("fft {length} f32"), move |case| fft(case, length));
    }
}

fn sums(case: &mut Case, element: Element, [rows, columns]: [usize; 2]) {
    let [ty, scalar] = [&[rows, columns][..], &[]].map(|dims| tensor(element, dims));
    let x = case.input("x", Array::whole(element, &ty.dims, 0, 50));
    let of_rows = x.chunks(columns).map(|row| row.iter().sum()).collect();
    let of_columns = (0..columns).map(|column| x[column..].iter().step_by(columns).sum()).collect();
    case.code(format!(
        "%zero = stablehlo.constant dense<{}> : {scalar}",
        if element.is_float() { "0.0" } else { "0" }
    ));
    for (name, axis, sums) in [("rows", 1, of_rows), ("columns", 0, of_columns)] {
        let to = tensor(element, &[ty.dims[1 - axis]]);
        let operation = format!(
            "stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [{axis}]
               : ({ty}, {scalar}) -> {to}"
        );
        case.result(name, operation, &to, Known::Near(sums, 0.0));
    }
}

/// Of equal values, the first wins.
fn argmax(case: &mut Case, dims @ [rows, columns]: [usize; 2]) {
    let (ty, places, winners) =
        (tensor(Element::F32, &dims), tensor(Element::I32, &dims), tensor(Element::I32, &[rows]));
    let x = case.input("x", Array::whole(Element::F32, &dims, 0, 200));
    let first_best =
        |row: &[f64]| (0..columns).fold(0, |best, at| if row[at] > row[best] { at } else { best }) as f64;
    case.code(format!(
        "%places = stablehlo.iota dim = 1 : {places}
         %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
         %zero = stablehlo.constant dense<0> : tensor<i32>
         %best, %winners = \"stablehlo.reduce\"(%x, %places, %lowest, %zero)
           <{{dimensions = array<i64: 1>}}> ({{
         ^bb0(%a: tensor<f32>, %i: tensor<i32>, %b: tensor<f32>, %j: tensor<i32>):
           %above = stablehlo.compare GT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
           %equal = stablehlo.compare EQ, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
           %earlier = stablehlo.compare LT, %i, %j : (tensor<i32>, tensor<i32>) -> tensor<i1>
           %tie = stablehlo.and %equal, %earlier : tensor<i1>
           %wins = stablehlo.or %above, %tie : tensor<i1>
           %value = stablehlo.select %above, %a, %b : tensor<i1>, tensor<f32>
           %place = stablehlo.select %wins, %i, %j : tensor<i1>, tensor<i32>
           stablehlo.return %value, %place : tensor<f32>, tensor<i32>
         }}) : ({ty}, {places}, tensor<f32>, tensor<i32>) -> (tensor<{rows}xf32>, {winners})"
    ));
    case.expect("winners", &winners, Known::Near(x.chunks(columns).map(first_best).collect(), 0.0));
}

fn scan(case: &mut Case, dims @ [_, columns]: [usize; 2]) {
    let ty = tensor(Element::F32, &dims);
    let mut x = case.input("x", Array::whole(Element::F32, &dims, 0, 50));
    (0..x.len()).filter(|at| at % columns > 0).for_each(|at| x[at] += x[at - 1]);
    case.code("%zero = stablehlo.constant dense<0.0> : tensor<f32>");
    let operation = format!(
        "\"stablehlo.reduce_window\"(%x, %zero) <{{window_dimensions = array<i64: 1, {columns}>,
           padding = dense<[[0, 0], [{}, 0]]> : tensor<2x2xi64>}}> ({{
         ^bb0(%a: tensor<f32>, %b: tensor<f32>):
           %sum = stablehlo.add %a, %b : tensor<f32>
           stablehlo.return %sum : tensor<f32>
         }}) : ({ty}, tensor<f32>) -> {ty}",
        columns - 1
    );
    case.result("totals", operation, &ty, Known::Near(x, 0.0));
}

/// Many keys are equal, so the order shows that the sort is stable.
fn sort(case: &mut Case, dims @ [_, columns]: [usize; 2]) {
    let (ty, places) = (tensor(Element::F32, &dims), tensor(Element::I32, &dims));
    let x = case.input("x", Array::whole(Element::F32, &dims, 0, 300));
    let mut order: Vec<_> = (0..x.len()).collect();
    order.chunks_mut(columns).for_each(|row| row.sort_by(|&a, &b| x[a].total_cmp(&x[b])));
    case.code(format!(
        "%places = stablehlo.iota dim = 1 : {places}
         %keys, %order = \"stablehlo.sort\"(%x, %places) <{{dimension = 1 : i64, is_stable = true}}> ({{
         ^bb0(%a: tensor<f32>, %b: tensor<f32>, %i: tensor<i32>, %j: tensor<i32>):
           %less = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
           stablehlo.return %less : tensor<i1>
         }}) : ({ty}, {places}) -> ({ty}, {places})"
    ));
    case.expect("keys", &ty, Known::Near(order.iter().map(|&at| x[at]).collect(), 0.0));
    case.expect("order", &places, Known::Near(order.iter().map(|&at| (at % columns) as f64).collect(), 0.0));
}

fn fft(case: &mut Case, length: usize) {
    let ty = tensor(Element::Complex(Float::F32), &[(2048 / length).min(64), length]);
    let x = case.input("x", Array::new(ty.element, &ty.dims, |at| uniform(0, at, [-1.0, 1.0])));
    let turns: Vec<_> = (0..length).map(|step| (-TAU * step as f64 / length as f64).sin_cos()).collect();
    let mut spectra = vec![0.0; x.len()];
    for (line, spectrum) in x.chunks(2 * length).zip(spectra.chunks_mut(2 * length)) {
        for (frequency, total) in spectrum.chunks_mut(2).enumerate() {
            for (at, value) in line.chunks(2).enumerate() {
                let (sin, cos) = turns[frequency * at % length];
                total[0] += value[0] * cos - value[1] * sin;
                total[1] += value[0] * sin + value[1] * cos;
            }
        }
    }
    let operation = format!("stablehlo.fft %x, type = FFT, length = [{length}] : ({ty}) -> {ty}");
    case.result("spectra", operation, &ty, Known::Near(spectra, 1e-5 * (length as f64).sqrt()));
}

pub fn softmax(row: &mut [f64]) {
    row.iter_mut().for_each(|score| *score = score.exp());
    let sum: f64 = row.iter().sum();
    row.iter_mut().for_each(|power| *power /= sum);
}

/// From `%scores` to `%weights` along the last axis, as JAX writes it.
pub fn softmax_code(dims: [usize; 3]) -> String {
    let (ty, rows) = (tensor(Element::F32, &dims), tensor(Element::F32, &dims[..2]));
    format!(
        "%lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
         %zero = stablehlo.constant dense<0.0> : tensor<f32>
         %max = stablehlo.reduce(%scores init: %lowest) applies stablehlo.maximum across dimensions = [2]
           : ({ty}, tensor<f32>) -> {rows}
         %maxes = stablehlo.broadcast_in_dim %max, dims = [0, 1] : ({rows}) -> {ty}
         %shifted = stablehlo.subtract %scores, %maxes : {ty}
         %powers = stablehlo.exponential %shifted : {ty}
         %sum = stablehlo.reduce(%powers init: %zero) applies stablehlo.add across dimensions = [2]
           : ({ty}, tensor<f32>) -> {rows}
         %sums = stablehlo.broadcast_in_dim %sum, dims = [0, 1] : ({rows}) -> {ty}
         %weights = stablehlo.divide %powers, %sums : {ty}"
    )
}
