//! MLIR's `arith` and `math` dialects, which exporters leave in for constants and for arithmetic on sizes.
//!
//! Their integers have no sign of their own: each operation says how it reads them.

use super::dispatch::unknown_operation;
use super::step::{Results, Step, one};
use super::{chlo, elementwise, movement};
use crate::error::{Result, bail};
use crate::ir::{Binary, Comparison, Element, Tensor};

pub fn lower<'b>(name: &str, step: &Step<'_, 'b>) -> Results<'b> {
    if let Some(name) = in_stablehlo(name) {
        return elementwise::lower(name, step);
    }
    let result = match name {
        "constant" => return movement::constant(step),
        "acos" | "acosh" | "asin" | "asinh" | "atan" | "atanh" | "cosh" | "erf" | "erfc" | "sinh" => {
            return chlo::lower(name, step);
        }
        "cmpf" => compare_floats(step)?,
        "cmpi" => compare_integers(step)?,
        "extsi" | "index_cast" | "sitofp" | "trunci" => signed(step.tensors::<1>()?[0]),
        "extui" | "index_castui" | "uitofp" => unsigned(step.tensors::<1>()?[0]),
        "fptosi" => step.tensors::<1>()?[0].convert(Element::I64),
        "fptoui" => step.tensors::<1>()?[0].convert(Element::U64),
        "maxnumf" | "minnumf" => {
            let [a, b] = step.tensors()?;
            let extreme = if name == "maxnumf" { a.max(b) } else { a.min(b) };
            extreme.replace_where(a.not_equal(a), b).replace_where(b.not_equal(b), a)
        }
        _ => on_integers(name, step)?,
    };
    one(constant_folded(match step.result()?.element {
        Element::Bool if result.element().is_integer() => (result & 1.0).convert(Element::Bool),
        element => result.convert(element),
    }))
}

/// The operation that means the same.
fn in_stablehlo(name: &str) -> Option<&str> {
    Some(match name {
        "absf" | "absi" => "abs",
        "addf" => "add",
        "andi" => "and",
        "bitcast" => "bitcast_convert",
        "cos" => "cosine",
        "divf" => "divide",
        "exp" => "exponential",
        "expm1" => "exponential_minus_one",
        "extf" | "truncf" => "convert",
        "log1p" => "log_plus_one",
        "maximumf" => "maximum",
        "minimumf" => "minimum",
        "mulf" => "multiply",
        "negf" => "negate",
        "ori" => "or",
        "ipowi" | "powf" => "power",
        "remf" => "remainder",
        "round" => "round_nearest_afz",
        "roundeven" => "round_nearest_even",
        "sin" => "sine",
        "subf" => "subtract",
        "xori" => "xor",
        "atan2" | "cbrt" | "ceil" | "exp2" | "floor" | "fma" | "log" | "log2" | "rsqrt" | "select"
        | "sqrt" | "tan" | "tanh" => name,
        _ => return None,
    })
}

fn on_integers<'b>(name: &str, step: &Step<'_, 'b>) -> Result<Tensor<'b>> {
    let op = match name {
        "addi" => Binary::Add,
        "ceildivsi" | "ceildivui" | "divsi" | "divui" | "floordivsi" => Binary::Divide,
        "maxsi" | "maxui" => Binary::Max,
        "minsi" | "minui" => Binary::Min,
        "muli" => Binary::Multiply,
        "remsi" | "remui" => Binary::Remainder,
        "shli" => Binary::ShiftLeft,
        "shrsi" => Binary::ShiftRightArithmetic,
        "shrui" => Binary::ShiftRightLogical,
        "subi" => Binary::Subtract,
        _ => return Err(unknown_operation()),
    };
    let [a, b] = step.tensors()?.map(if name.ends_with("ui") { unsigned } else { signed });
    let result = a.binary(op, b);
    // A quotient was rounded towards zero.
    let is_inexact = || (a % b).not_equal(0.0);
    Ok(match name {
        "floordivsi" => result - (is_inexact() & (a ^ b).lt(0.0)).convert(a.element()),
        "ceildivsi" | "ceildivui" => result + (is_inexact() & (a ^ b).ge(0.0)).convert(a.element()),
        _ => result,
    })
}

fn compare_integers<'b>(step: &Step<'_, 'b>) -> Result<Tensor<'b>> {
    use Comparison::{Eq, Ge, Gt, Le, Lt, Ne};
    let predicate = step.attributes.size("predicate")?;
    let Some(&comparison) = [Eq, Ne, Lt, Le, Gt, Ge, Lt, Le, Gt, Ge].get(predicate) else {
        bail!(InvalidArgument, "there is no predicate {predicate}")
    };
    let [a, b] = step.tensors()?.map(if predicate < 6 { signed } else { unsigned });
    Ok(a.compare(comparison, b))
}

/// The predicates from 8 on hold for a NaN, and each is the opposite of an earlier one.
fn compare_floats<'b>(step: &Step<'_, 'b>) -> Result<Tensor<'b>> {
    let ([a, b], predicate) = (step.tensors()?, step.attributes.size("predicate")?);
    let ordered = match predicate {
        0 | 15 => a.lt(b).full_like(0.0),
        1 | 13 => a.equal(b),
        2 | 12 => a.gt(b),
        3 | 11 => a.ge(b),
        4 | 10 => a.lt(b),
        5 | 9 => a.le(b),
        6 | 8 => a.lt(b) | a.gt(b),
        7 | 14 => a.lt(b) | a.ge(b),
        _ => bail!(InvalidArgument, "there is no predicate {predicate}"),
    };
    Ok(if predicate < 8 { ordered } else { !ordered })
}

/// A set `i1` is -1.
fn signed(integer: Tensor<'_>) -> Tensor<'_> {
    if integer.element() == Element::Bool { -integer.convert(Element::I32) } else { integer }
}

fn unsigned(integer: Tensor<'_>) -> Tensor<'_> {
    match integer.element() {
        Element::Bool => integer.convert(Element::U32),
        Element::Signed(bits) => integer.convert(Element::Unsigned(bits)),
        _ => integer,
    }
}

/// A plain number where its value is known, so that a long computation of sizes is evaluated only once.
pub fn constant_folded(number: Tensor<'_>) -> Tensor<'_> {
    let known = (number.rank() == 0).then(|| number.as_integers()).flatten();
    known.map_or(number, |known| number.builder().scalar_bits(number.element(), known[0] as u64))
}
