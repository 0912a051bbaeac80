//! Factorisations and solves, of matrices that are made from their answers.

use vkpjrt::ir::{Element, TensorType};

use super::Checks;
use crate::check::case::{Array, Case, Known, tensor, uniform};

/// A thread's size, and a workgroup's.
const SIZES: [usize; 2] = [5, 40];
const BATCH: usize = 3;
/// Of the largest answer.
const ERROR: f64 = 1e-4;

type Entries<'a> = &'a dyn Fn(usize, usize) -> f64;
type Routine = fn(&mut Case, usize);

pub fn add(checks: &mut Checks) {
    let routines: [(_, Routine); 7] = [
        ("cholesky", cholesky),
        ("triangular solve", solve),
        ("lu", lu),
        ("qr", |case, size| qr(case, size, false)),
        ("pivoted qr", |case, size| qr(case, size, true)),
        ("eigh", eigh),
        ("svd", svd),
    ];
    for (name, routine) in routines {
        // A large SVD is an eigh and a QR, and takes a driver long to compile.
        for size in SIZES.map(|size| if name == "svd" { size.min(14) } else { size }) {
            checks.add(format!("{name} {size}x{size} f32"), move |case| routine(case, size));
        }
    }
}

/// With ones on its diagonal and small entries below, so that no row is exchanged.
fn lower(row: usize, column: usize) -> f64 {
    if row > column { uniform(0, 100 * row + column, [-0.2, 0.2]) } else { f64::from(row == column) }
}

/// Its diagonal falls so fast that no column is exchanged.
fn upper(size: usize) -> impl Fn(usize, usize) -> f64 {
    move |row, column| if row == column { (size - row) as f64 } else { lower(column, row) / size as f64 }
}

/// Orthogonal and symmetric.
fn sine_transform(size: usize) -> impl Fn(usize, usize) -> f64 {
    let steps = (size + 1) as f64;
    move |row, column| {
        (2.0 / steps).sqrt() * (std::f64::consts::PI * ((row + 1) * (column + 1)) as f64 / steps).sin()
    }
}

fn times<'a>(size: usize, left: Entries<'a>, right: Entries<'a>) -> impl Fn(usize, usize) -> f64 {
    move |row, column| (0..size).map(|step| left(row, step) * right(step, column)).sum()
}

fn matrices(size: usize, entries: Entries) -> Vec<f64> {
    (0..size * size).map(|at| entries(at / size, at % size)).collect::<Vec<_>>().repeat(BATCH)
}

fn input(case: &mut Case, name: &str, size: usize, entries: Entries) -> TensorType {
    let (ty, values) = (tensor(Element::F32, &[BATCH, size, size]), matrices(size, entries));
    case.input(name, Array::new(ty.element, &ty.dims, |at| values[at]));
    ty
}

fn near(values: Vec<f64>) -> Known {
    let largest = values.iter().copied().fold(0.0, f64::max);
    Known::Near(values, ERROR * largest)
}

/// Defines `%triangle`: the upper triangle of `%factors`, in magnitude.
fn upper_triangle(case: &mut Case, size: usize, ty: &TensorType) {
    input(case, "mask", size, &|row, column| f64::from(row <= column));
    case.code(format!(
        "%masked = stablehlo.multiply %factors, %mask : {ty}\n%triangle = stablehlo.abs %masked : {ty}"
    ));
}

fn cholesky(case: &mut Case, size: usize) {
    let ty = input(case, "a", size, &times(size, &lower, &|row, column| lower(column, row)));
    case.code(format!("%factors = stablehlo.cholesky %a, lower = false : {ty}"));
    upper_triangle(case, size, &ty);
    case.expect("triangle", &ty, near(matrices(size, &|row, column| lower(column, row).abs())));
}

fn solve(case: &mut Case, size: usize) {
    let (ty, unknowns) = (input(case, "a", size, &lower), sine_transform(size));
    input(case, "b", size, &times(size, &lower, &unknowns));
    let operation = format!(
        "\"stablehlo.triangular_solve\"(%a, %b) <{{left_side = true, lower = true, unit_diagonal = false,
           transpose_a = #stablehlo<transpose NO_TRANSPOSE>}}> : ({ty}, {ty}) -> {ty}"
    );
    case.result("unknowns", operation, &ty, near(matrices(size, &unknowns)));
}

/// The rows come upside down, and pivoting must turn them back.
fn lu(case: &mut Case, size: usize) {
    let (upper, rows) = (upper(size), tensor(Element::I32, &[BATCH, size]));
    let ty = input(case, "a", size, &|row, column| times(size, &lower, &upper)(size - 1 - row, column));
    case.code(format!(
        "%factors, %swaps, %order = stablehlo.custom_call @LuDecomposition(%a)
      : ({ty}) -> ({ty}, {rows}, {rows})"
    ));
    let both = |row, column| if row > column { lower(row, column) } else { upper(row, column) };
    case.expect("factors", &ty, near(matrices(size, &both)));
    case.expect(
        "order",
        &rows,
        Known::Near((0..rows.count()).map(|at| (size - 1 - at % size) as f64).collect(), 0.0),
    );
}

/// For pivoting to undo, the columns come in reverse.
fn qr(case: &mut Case, size: usize, pivots: bool) {
    let (orthogonal, upper) = (sine_transform(size), upper(size));
    let product = times(size, &orthogonal, &upper);
    let ty =
        input(case, "a", size, &|row, column| product(row, if pivots { size - 1 - column } else { column }));
    let [taus, order] = [Element::F32, Element::I32].map(|element| tensor(element, &[BATCH, size]));
    case.code(match pivots {
        true => format!(
            "%factors, %taus, %order = stablehlo.custom_call @vkpjrt.pivoted_qr(%a)
          : ({ty}) -> ({ty}, {taus}, {order})"
        ),
        false => format!("%factors, %taus = stablehlo.custom_call @Qr(%a) : ({ty}) -> ({ty}, {taus})"),
    });
    upper_triangle(case, size, &ty);
    case.expect("triangle", &ty, near(matrices(size, &|row, column| upper(row, column).abs())));
}

/// Its eigenvalues, and so its singular values, are 1 to `size`, and its eigenvectors are the sine transform's.
fn symmetric_input(case: &mut Case, size: usize) -> (TensorType, TensorType) {
    let vectors = sine_transform(size);
    let scaled = |row: usize, column| (row + 1) as f64 * vectors(row, column);
    (input(case, "a", size, &times(size, &vectors, &scaled)), tensor(Element::F32, &[BATCH, size]))
}

fn eigh(case: &mut Case, size: usize) {
    let (ty, values) = symmetric_input(case, size);
    case.code(format!("%vectors, %values = stablehlo.custom_call @Eigh(%a) : ({ty}) -> ({ty}, {values})"));
    case.expect("values", &values, near((0..values.count()).map(|at| (at % size + 1) as f64).collect()));
    let known = near(matrices(size, &|row, column| sine_transform(size)(row, column).abs()));
    case.result("magnitudes", format!("stablehlo.abs %vectors : {ty}"), &ty, known);
}

fn svd(case: &mut Case, size: usize) {
    let (ty, values) = symmetric_input(case, size);
    let operation =
        format!("stablehlo.custom_call @vkpjrt.svd(%a) {{backend_config = \"0,0\"}} : ({ty}) -> {values}");
    case.result(
        "values",
        operation,
        &values,
        near((0..values.count()).map(|at| (size - at % size) as f64).collect()),
    );
}
