//! Loops and branches that the device decides: in one persistent kernel, and by indirect dispatches.

use vkpjrt::ir::Element;

use super::Checks;
use crate::check::case::{Array, Case, Known, tensor};

const TRIPS: usize = 21;

pub fn add(checks: &mut Checks) {
    checks.add("loop in one kernel i32", |case| branching_loop(case, 100));
    checks.add("loop of dispatches i32", |case| branching_loop(case, 50_000));
    checks.add("bundle of small kernels f32", |case| {
        for count in 1..9 {
            let ty = tensor(Element::F32, &[10 * count]);
            let x = case.input(&format!("x{count}"), Array::whole(ty.element, &ty.dims, count as u64, 100));
            let squares = Known::Near(x.iter().map(|x| x * x).collect(), 0.0);
            case.result(
                &format!("y{count}"),
                format!("stablehlo.multiply %x{count}, %x{count} : {ty}"),
                &ty,
                squares,
            );
        }
    });
}

/// Each trip reads what other threads wrote in the last, and the data chooses its branch.
fn branching_loop(case: &mut Case, count: usize) {
    let ty = tensor(Element::I32, &[count]);
    let start = case.input("start", Array::whole(ty.element, &ty.dims, 3, 100));
    case.input("trips", Array::new(Element::I32, &[], |_| TRIPS as f64));
    let mut x: Vec<_> = start.iter().map(|&value| value as i32).collect();
    for trip in 0..TRIPS {
        let sign = if (x[0] + trip as i32) & 1 == 0 { 1 } else { -1 };
        x = (0..count).map(|at| x[count - 1 - at] + sign * start[at] as i32).collect();
    }
    case.code(format!(
        "%zero = stablehlo.constant dense<0> : tensor<i32>
         %one = stablehlo.constant dense<1> : tensor<i32>
         %done, %end = stablehlo.while(%trip = %zero, %x = %start) : tensor<i32>, {ty}
         cond {{
           %more = stablehlo.compare LT, %trip, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
           stablehlo.return %more : tensor<i1>
         }} do {{
           %head = stablehlo.slice %x [0:1] : ({ty}) -> tensor<1xi32>
           %first = stablehlo.reshape %head : (tensor<1xi32>) -> tensor<i32>
           %mixed = stablehlo.add %first, %trip : tensor<i32>
           %branch = stablehlo.and %mixed, %one : tensor<i32>
           %reversed = stablehlo.reverse %x, dims = [0] : {ty}
           %next = \"stablehlo.case\"(%branch) ({{
             %sum = stablehlo.add %reversed, %start : {ty}
             stablehlo.return %sum : {ty}
           }}, {{
             %difference = stablehlo.subtract %reversed, %start : {ty}
             stablehlo.return %difference : {ty}
           }}) : (tensor<i32>) -> {ty}
           %later = stablehlo.add %trip, %one : tensor<i32>
           stablehlo.return %later, %next : tensor<i32>, {ty}
         }}"
    ));
    case.expect("end", &ty, Known::Near(x.into_iter().map(f64::from).collect(), 0.0));
}
