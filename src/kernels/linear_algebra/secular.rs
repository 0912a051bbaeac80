//! One root of `1 + sum(weight / (pole - x))`, which rises between each pole and the next.
//!
//! The root is found as a distance from the nearer pole, so that its distance from every pole is known to full
//! precision. Bisecting the bits of that distance takes 31 steps in f32, whether it is 0.3 or 1e-20.

use super::crew::Crew;
use super::number::Number;
use crate::ir::linear_algebra::pole_spacing;
use crate::ir::{Binary, Element, ScalarOp};
use crate::spirv::{Scalar, Value};

pub fn find_root<'c>(crew: &Crew<'_, '_, 'c>) {
    let (emitter, element, count) = (crew.emitter, crew.element, crew.problem.rows);
    let (equation, root) = crew.member.job.divide(count);
    let entry = |operand, at| crew.operand(operand, equation * count + crew.index(at, count));
    let gap = |to: Value<'c>, from: Value<'c>| {
        let places = Number::from(Scalar::from_value(Element::I32, to - from).convert(element));
        (entry(0, to) - entry(0, from)).plus_product(places, crew.real(pole_spacing(element, count)))
    };
    let sum = |term: &dyn Fn(Value<'c>) -> Number<'c>| {
        let total = crew.real(0.0).register();
        crew.share_runs(crew.span(count), |run| {
            total.set(run.iter().fold(total.get(), |total, &at| total + term(at)));
        });
        crew.sums(&[total.get()])[0]
    };
    let is_past_root = |origin, distance: Number<'c>| {
        sum(&|at| entry(1, at) / (gap(at, origin) - distance)).value().gt(-1.0)
    };

    let below = emitter.number(root);
    let is_last = below.equal(count as u32 - 1);
    let reach = (gap(below + 1, below) * crew.real(0.5)).unless(is_last, sum(&|at| entry(1, at)));
    let is_above_origin = is_last | is_past_root(below, reach);
    let origin = is_above_origin.select(below, below + 1);
    let signed = |distance: Number<'c>| (-distance).unless(is_above_origin, distance);

    let word = Element::Unsigned(element.bits() as u8);
    let float = |bits| Number::from(Scalar::apply(ScalarOp::Bitcast(element), &[bits]));
    let farthest = Scalar::apply(ScalarOp::Bitcast(word), &[Scalar::from_value(element, reach.value())]);
    let (near, far) = (crew.code.variable(crew.code.constant(word, 0)), crew.code.variable(farthest));
    emitter.repeat(element.bits() as usize - 1, |_| {
        let middle = near.get().binary(Binary::Add, far.get());
        let middle = middle.binary(Binary::ShiftRightLogical, crew.code.constant(word, 1));
        let is_too_far = is_past_root(origin, signed(float(middle))).equal(is_above_origin);
        near.set(Scalar::select(is_too_far, near.get(), middle));
        far.set(Scalar::select(is_too_far, middle, far.get()));
    });
    crew.lead(|| {
        for (output, number) in [signed(float(far.get())), Number::index(origin)].into_iter().enumerate() {
            emitter.store(output, &[crew.member.job], &Vec::from_iter(number.parts()));
        }
    });
}
