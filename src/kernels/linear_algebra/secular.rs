//! One root of `1 + sum(weight / (pole - x))`, which rises between each pole and the next.
//!
//! The root is found as a distance from the nearer pole, so that its distance from every pole is known to full
//! precision. Bisecting the bits of that distance takes 31 steps in f32, whether it is 0.3 or 1e-20.

use super::crew::Crew;
use super::number::Number;
use crate::index::Index;
use crate::ir::linear_algebra::pole_spacing;
use crate::ir::{Binary, Element, ScalarOp};
use crate::spirv::Scalar;

pub fn find_root<'t, 'c>(crew: &Crew<'_, 't, 'c>) {
    let (emitter, element, count) = (crew.emitter, crew.element, crew.problem.rows);
    let (equation, root) = crew.member.job.divide(count);
    let entry = |operand, at: Index<'t>| crew.operand(operand, equation * count + at);
    let gap = |to: Index<'t>, from: Index<'t>| {
        let places =
            Scalar::from_value(Element::I32, emitter.number(to) - emitter.number(from)).convert(element);
        (entry(0, to) - entry(0, from)).plus_product(places.into(), crew.real(pole_spacing(element, count)))
    };
    let run = 1 << count.trailing_zeros().min(3);
    let sum = |term: &dyn Fn(Index<'t>) -> Number<'c>| {
        let total = crew.real(0.0).register();
        crew.share(crew.span(count / run), |at| {
            let first = crew.index(at, count / run) * run;
            total.set(total.get() + (1..run).fold(term(first), |sum, place| sum + term(first + place)));
        });
        crew.sums(&[total.get()])[0]
    };
    let is_past_root = |origin: Index<'t>, distance: Number<'c>| {
        // Loaded here, it is loaded once.
        entry(0, origin);
        sum(&|at| entry(1, at) / (gap(at, origin) - distance)).value().gt(-1.0)
    };

    let below = emitter.number(root);
    let is_last = below.equal(count as u32 - 1);
    let reach = (gap(crew.index(below + 1, count), root) * crew.real(0.5))
        .replace_where(is_last, sum(&|at| entry(1, at)));
    let is_above_origin = is_last | is_past_root(root, reach);
    let origin = crew.index(is_above_origin.select(below, below + 1), count);
    let signed = |distance: Number<'c>| (-distance).replace_where(is_above_origin, distance);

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
        for (output, number) in
            [signed(float(far.get())), Number::index(emitter.number(origin))].into_iter().enumerate()
        {
            emitter.store(output, &[crew.member.job], &Vec::from_iter(number.parts()));
        }
    });
}
