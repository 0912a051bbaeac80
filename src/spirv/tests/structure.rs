//! Control flow, memory access, and what the builder simplifies or refuses.

use rspirv::spirv::{GlslStd450Op as Glsl, Op as Core};

use super::{
    Arithmetic, from_bytes, full_target, interpret, plain_target, random_bits, real_elements, to_bytes,
};
use crate::error::Code;
use crate::ir::{Binary, Element};
use crate::spirv::code::{Op, ROOT};
use crate::spirv::liveness::Liveness;
use crate::spirv::{Access, Builder, Scalar, Value};
use crate::target::{Family, Quirks, Target};

fn word(value: Value<'_>) -> Scalar<'_> {
    Scalar::from_value(Element::U32, value)
}

/// For each live node of a kind, whether it is in the outermost block.
fn outermost(b: &Builder, matches: fn(Op) -> bool) -> Vec<bool> {
    let code = b.code.borrow();
    let liveness = Liveness::of(&code);
    let live = code.iter().map(|(id, _)| id).filter(|&id| liveness.is_live(id));
    live.filter(|&id| matches(code[id].op)).map(|id| code.homes[id.0 as usize] == ROOT).collect()
}

#[test]
fn every_way_of_copying_keeps_the_bits() {
    for (element, target) in
        real_elements().flat_map(|e| [(e, plain_target()), (e, full_target(Family::Cpu))])
    {
        let values: Vec<_> = random_bits("copy").take(32).map(|bits| element.truncate(bits)).collect();
        let b = Builder::new(&target);
        let input = b.buffer(element, 32, Access::Read);
        let [by_four, by_one] = [(); 2].map(|()| b.buffer(element, 32, Access::Write));
        b.repeat(4, |row| {
            for start in [0, 4] {
                by_four.store4(
                    row * 8,
                    start,
                    [0, 1, 2, 3].map(|lane| input.load(row * 8, start + lane, true)),
                );
            }
        });
        b.repeat(25, |index| by_one.store(index, 6, input.load(index, 6, false)));
        let mut memory = [&values[..], &[1; 32], &[1; 32]].map(|values| to_bytes(element, values));
        interpret(&b, Arithmetic::Fused, &mut memory);
        assert_eq!(from_bytes(element, &memory[1])[..32], values, "{element}");
        assert_eq!(
            from_bytes(element, &memory[2])[..32],
            [&[1; 6], &values[6..31], &[1]].concat(),
            "{element}"
        );
    }
}

#[test]
fn atomics_change_only_their_element() {
    for element in [Element::Signed(8), Element::F16, Element::F32, Element::I32] {
        let b = Builder::new(&plain_target());
        let (sums, numbers) =
            (b.buffer(element, 16, Access::Write), |x: [f64; 4]| x.map(|x| element.encode(x)));
        b.repeat(5, |index| sums.atomic_add(index % 3, b.constant(element, element.encode(-2.0))));
        let mut memory = [to_bytes(element, &numbers([1.0, 5.0, 2.0, 7.0]))];
        interpret(&b, Arithmetic::Fused, &mut memory);
        assert_eq!(from_bytes(element, &memory[0])[..4], numbers([-3.0, 1.0, 0.0, 7.0]), "{element}");
    }
}

#[test]
fn shared_elements_are_updated_atomically() {
    for element in [Element::Bool, Element::Signed(8), Element::F16, Element::F32, Element::I32] {
        let b = Builder::new(&plain_target());
        let (sums, output) = (b.shared_atomic(element, 2), b.buffer(element, 2, Access::Write));
        let number = |x| b.constant(element, element.encode(x));
        b.repeat(2, |index| sums.store(index, number(0.0)));
        b.repeat(3, |_| sums.atomic_update(b.u32(1), |old| old.binary(Binary::Add, number(-2.0))));
        b.repeat(2, |index| output.store(index, 0, sums.load(index)));
        let mut memory = [to_bytes(element, &[1, 1])];
        interpret(&b, Arithmetic::Fused, &mut memory);
        assert_eq!(from_bytes(element, &memory[0])[..2], [0, element.encode(-6.0)], "{element}");
    }
}

#[test]
fn only_the_first_claim_of_a_shared_word_succeeds() {
    let b = Builder::new(&plain_target());
    let (owner, output) = (b.shared(Element::U32, 1), b.buffer(Element::U32, 4, Access::Write));
    owner.store(b.u32(0), word(b.u32(9)));
    b.repeat(4, |claim| {
        output.atomic_store(claim, word(owner.compare_exchange(b.u32(0), b.u32(9), claim + 5)))
    });
    let mut memory = [vec![0; 16]];
    interpret(&b, Arithmetic::Fused, &mut memory);
    assert_eq!(from_bytes(Element::U32, &memory[0]), [9, 5, 5, 5]);
}

#[test]
fn a_narrow_load_does_not_race_with_a_neighbours_store() {
    let targets = [plain_target(), full_target(Family::Gpu)];
    for (element, target) in
        [Element::Signed(8), Element::F16].iter().flat_map(|&e| targets.iter().map(move |t| (e, t)))
    {
        for (access, aligned) in [Access::Read, Access::ReadInPlace, Access::Write, Access::Coherent]
            .into_iter()
            .flat_map(|access| [(access, false), (access, true)])
        {
            let b = Builder::new(target);
            let (input, output) = (b.buffer(element, 16, access), b.buffer(element, 16, Access::Write));
            b.repeat(3, |row| output.store(row, 0, input.load(row * 4, 3, aligned)));
            let loads = [
                outermost(&b, |op| matches!(op, Op::Load(_))),
                outermost(&b, |op| matches!(op, Op::LoadNarrow { .. })),
                outermost(&b, |op| op == Op::Atomic(Core::AtomicLoad)),
            ];
            let expected = match target.capabilities.storage8 {
                _ if aligned || access == Access::Read => [1, 0, 0],
                true => [0, 1, 0],
                false => [0, 0, 1],
            };
            assert_eq!(loads.map(|loads| loads.len()), expected, "{element} {access:?} {aligned}");
            let mut memory = [(240..256).collect(), vec![0; 16]].map(|values| to_bytes(element, &values));
            interpret(&b, Arithmetic::Fused, &mut memory);
            assert_eq!(from_bytes(element, &memory[1])[..4], [243, 247, 251, 0]);
        }
    }
}

#[test]
fn variables_start_over_in_loops_and_follow_branches() {
    let b = Builder::new(&plain_target());
    let output = b.buffer(Element::U32, 4, Access::Write);
    b.repeat(4, |row| {
        let (sum, count) = (b.variable(word(b.u32(100))), b.variable(word(b.u32(0))));
        let step = || {
            let add = |amount| sum.set(sum.get().binary(Binary::Add, word(b.u32(amount))));
            b.branch(count.get().value().equal(1), || add(10), || add(1));
            count.set(word(count.get().value() + 1));
        };
        b.repeat_while(3, || count.get().value().lt(row), step);
        output.store(row, 0, sum.get());
    });
    let mut memory = [vec![0; 16]];
    interpret(&b, Arithmetic::Fused, &mut memory);
    assert_eq!(from_bytes(Element::U32, &memory[0]), [100, 101, 111, 112]);
    assert_eq!(b.iterations(), 5 + 4 * 4);
}

#[test]
fn indices_of_any_type_are_clamped() {
    let b = Builder::new(&plain_target());
    let clamped = |element, index: i64| b.constant(element, index as u64).clamp_index(9).as_constant();
    assert_eq!([-1, 4, 10, 1 << 32].map(|index| clamped(Element::I64, index)), [0, 4, 9, 9].map(Some));
    assert_eq!(
        [Element::Signed(8), Element::U32, Element::U64].map(|element| clamped(element, -1)),
        [0, 9, 9].map(Some)
    );
}

#[test]
fn loads_leave_loops_but_not_conditions() {
    let b = Builder::new(&plain_target());
    let (input, output) =
        (b.buffer(Element::F32, 64, Access::Read), b.buffer(Element::F32, 64, Access::Write));
    b.repeat(8, |index| {
        output.store(index, 0, input.load(b.local_index() * 4, 0, true));
        output.store(index, 8, input.load(b.local_index() * 4, 1, true));
        b.when(index.lt(3), || output.store(index, 16, input.load(b.local_index(), 9, false)));
    });
    assert_eq!(outermost(&b, |op| matches!(op, Op::Load(_))), [true, false]);
}

#[test]
fn code_without_an_effect_is_dropped() {
    let b = Builder::new(&plain_target());
    let (input, sum) = (b.buffer(Element::U32, 8, Access::Read), b.variable(word(b.u32(0))));
    b.repeat(8, |index| sum.set(sum.get().binary(Binary::Add, input.load(index, 0, false))));
    b.shared(Element::U32, 1).store(b.u32(0), sum.get());
    assert!(outermost(&b, |_| true).is_empty());
}

#[test]
fn what_the_device_lacks_is_an_error() {
    let refusal = |build: fn(&Builder)| {
        let quirks = Quirks { iteration_limit: Some(1000), ..Quirks::default() };
        let b = Builder::new(&Target { quirks, ..Target::baseline(Family::Cpu) });
        build(&b);
        b.finish(64).unwrap_err().code
    };
    fn keep(b: &Builder, value: Scalar<'_>) {
        b.buffer(value.element(), 1, Access::Write).store(b.u32(0), 0, value);
    }
    assert_eq!(refusal(|b| keep(b, b.constant(Element::F64, 0))), Code::Unimplemented);
    assert_eq!(refusal(|b| b.repeat(40, |_| b.repeat(40, |i| keep(b, word(i))))), Code::ResourceExhausted);
    assert_eq!(refusal(|b| keep(b, b.shared(Element::F32, 4097).load(b.u32(0)))), Code::Internal);
    assert_eq!(refusal(|b| keep(b, word(b.subgroup_lane()))), Code::Internal);
}

#[test]
fn a_built_in_that_is_not_trusted_is_an_error() {
    let finish = |op, element| {
        let b = Builder::new(&plain_target());
        let numbers = b.buffer(element, 1, Access::Write);
        let result = numbers.load(b.u32(0), 0, false).value().unary(Op::Glsl(op));
        numbers.store(b.u32(0), 0, Scalar::from_value(element, result));
        b.finish(1).map(|_| ()).map_err(|error| error.code)
    };
    assert_eq!(finish(Glsl::RoundEven, Element::F64), Err(Code::Internal));
    assert_eq!(finish(Glsl::InverseSqrt, Element::F64), Err(Code::Internal));
    assert_eq!(finish(Glsl::InverseSqrt, Element::F32), Ok(()));
}

#[test]
#[cfg(debug_assertions)]
#[should_panic(expected = "outside its scope")]
fn a_value_cannot_leave_its_block() {
    let b = Builder::new(&plain_target());
    let mut escaped = b.u32(0);
    b.repeat(2, |index| escaped = index);
    let _ = escaped * 3;
}
