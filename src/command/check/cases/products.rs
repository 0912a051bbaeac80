//! Matrix products and convolutions of whole numbers, which are exact in any order.
//!
//! A GPU's widest tiles need large operands. Their lines repeat with prime periods, so that the host has few
//! different sums to compute, and a tile that lands in the wrong place still shows.

use vkpjrt::ir::Element;

use super::Checks;
use crate::check::case::{Array, Case, Known, tensor, whole};

const PERIODS: [usize; 2] = [13, 17];
const I8: Element = Element::Signed(8);

#[derive(Clone, Copy, PartialEq)]
enum Operands {
    Plain,
    RightTransposed,
    /// The left one is every third column of its input, so it is repacked.
    LeftStrided,
    /// The right one is stored in four bits.
    RightQuantised,
}

pub fn add(checks: &mut Checks) {
    let mut add = |label: &str, element: Element, shape: [usize; 3], operands| {
        checks.add(format!("product {label} {element}"), move |case| product(case, element, shape, operands));
    };
    for element in [Element::F32, Element::F16, Element::BF16, I8] {
        add("large", element, [1024, 1024, 128], Operands::Plain);
        add("odd", element, [131, 67, 75], Operands::RightTransposed);
        add("deep", element, [32, 48, 8192], Operands::Plain);
        add("with a vector", element, [1, 1000, 512], Operands::RightTransposed);
    }
    for element in [Element::F32, Element::F16] {
        add("repacked", element, [128, 128, 64], Operands::LeftStrided);
        add("with few rows", element, [4, 300, 257], Operands::Plain);
    }
    add("with 4-bit weights", Element::BF16, [1, 512, 512], Operands::RightQuantised);
    add("odd", Element::F64, [131, 67, 75], Operands::Plain);
    for element in [Element::F32, Element::F16] {
        checks.add(format!("convolution {element}"), move |case| {
            convolution(case, element, [2, 19, 12], "HIGHEST")
        });
    }
    checks
        .add("convolution by Winograd f32", |case| convolution(case, Element::F32, [8, 28, 128], "DEFAULT"));
}

fn product(case: &mut Case, element: Element, [rows, columns, depth]: [usize; 3], operands: Operands) {
    let left = |row: usize, step: usize| whole(0, row % PERIODS[0] * depth + step, 7);
    let right = |column: usize, step: usize| whole(1, column % PERIODS[1] * depth + step, 7);
    let transposed = matches!(operands, Operands::RightTransposed | Operands::RightQuantised);
    let (a, b) = (
        tensor(element, &[rows, depth]),
        tensor(element, &if transposed { [columns, depth] } else { [depth, columns] }),
    );
    if operands == Operands::LeftStrided {
        let wide = tensor(element, &[rows, 3 * depth]);
        case.input(
            "wide",
            Array::new(element, &wide.dims, |at| left(at / 3 / depth, at / 3 % depth) + (at % 3) as f64),
        );
        case.code(format!("%a = stablehlo.slice %wide [0:{rows}, 0:{}:3] : ({wide}) -> {a}", 3 * depth));
    } else {
        case.input("a", Array::new(element, &a.dims, |at| left(at / depth, at % depth)));
    }
    let right_at = |at: usize| {
        if transposed { right(at / depth, at % depth) } else { right(at % columns, at / columns) }
    };
    if operands == Operands::RightQuantised {
        let packed = tensor(Element::Signed(4), &b.dims);
        case.input("packed", Array::new(packed.element, &b.dims, right_at));
        case.code(format!("%b = stablehlo.convert %packed : ({packed}) -> {b}"));
    } else {
        case.input("b", Array::new(element, &b.dims, right_at));
    }

    let sum =
        |at: usize| (0..depth).map(|step| left(at / PERIODS[1], step) * right(at % PERIODS[1], step)).sum();
    let sums: Vec<f64> = (0..PERIODS[0] * PERIODS[1]).map(sum).collect();
    let known = (0..rows * columns)
        .map(|at| sums[at / columns % PERIODS[0] * PERIODS[1] + at % columns % PERIODS[1]]);
    let to = tensor(if element == I8 { Element::I32 } else { element.widened() }, &[rows, columns]);
    let operation = format!(
        "stablehlo.dot_general %a, %b, contracting_dims = [1] x [{}] : ({a}, {b}) -> {to}",
        u8::from(transposed)
    );
    case.result("product", operation, &to, Known::Near(known.collect(), 0.0));
}

/// Of 3x3 kernels over square images. The images alternate, and the kernels repeat.
fn convolution(case: &mut Case, element: Element, [batch, side, features]: [usize; 3], precision: &str) {
    const KERNELS: usize = 3;
    let (images, kernels) =
        (tensor(element, &[batch, side, side, features]), tensor(element, &[3, 3, features, features]));
    let image = side * side * features;
    let x = case.input("x", Array::new(element, &images.dims, |at| whole(0, at % (2 * image), 3)));
    let w = case.input(
        "w",
        Array::new(element, &kernels.dims, |at| {
            whole(1, at / features * KERNELS + at % features % KERNELS, 3)
        }),
    );
    let sum = |at: usize| {
        let (pixel, kernel) = (at / KERNELS, at % KERNELS);
        let mut total = 0.0;
        for tap in 0..9 {
            let (row, column) =
                ((pixel / side % side + tap / 3).wrapping_sub(1), (pixel % side + tap % 3).wrapping_sub(1));
            if row < side && column < side {
                let start = pixel / (side * side) * image + (row * side + column) * features;
                total += (0..features)
                    .map(|it| x[start + it] * w[(tap * features + it) * features + kernel])
                    .sum::<f64>();
            }
        }
        total
    };
    let sums: Vec<_> = (0..2 * side * side * KERNELS).map(sum).collect();
    let known =
        (0..images.count()).map(|at| sums[at % (2 * image) / features * KERNELS + at % features % KERNELS]);
    let to = tensor(Element::F32, &images.dims);
    let operation = format!(
        "stablehlo.convolution(%x, %w) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f],
           window = {{pad = [[1, 1], [1, 1]]}}
           {{batch_group_count = 1 : i64, feature_group_count = 1 : i64,
             precision_config = [#stablehlo<precision {precision}>, #stablehlo<precision {precision}>]}}
               : ({images}, {kernels}) -> {to}"
    );
    // Winograd's algorithm rounds, to within 1e-5 of the largest result.
    let error = if precision == "DEFAULT" { 1e-5 * sums.iter().copied().fold(0.0, f64::max) } else { 0.0 };
    case.result("convolved", operation, &to, Known::Near(known.collect(), error));
}
