//! Computes any element of any value of a task, by loading inputs and inlining everything else.
//!
//! Element `i` of `exp(reverse(x))`, with `x` an input of 8 elements, becomes `exp(load(x, 7 - i))`.

use std::cell::RefCell;
use std::convert::Infallible;

use rustc_hash::FxHashMap;

use super::shader::Shader;
use super::sizes::Use;
use super::{Group, Scratch, Subrange, Task};
use crate::error::error;
use crate::index::access::{self, Entry};
use crate::index::{Atom, AtomId, Index, IndexId, Indices, Sum, Variation, Within};
use crate::ir::{Element, Graph, Op, TensorType, Value};
use crate::spirv::{self, Buffer, Builder, Scalar};

/// `'t` is the life of the task's generation, and `'c` that of the code.
pub struct Emitter<'t, 'c> {
    pub task: &'t Task<'t>,
    pub group: &'t Group<'t>,
    pub graph: &'t Graph,
    pub shader: &'t Shader<'c>,
    pub code: &'c Builder,
    pub indices: &'t Indices,
    variables: RefCell<Vec<spirv::Value<'c>>>,
    /// What has been computed in each open block of code.
    scopes: RefCell<Vec<Scope<'c>>>,
    provided: RefCell<FxHashMap<Value, Scalar<'c>>>,
    /// By binding number, where sizes vary.
    pub(super) binding_types: RefCell<FxHashMap<u32, &'t TensorType>>,
}

#[derive(Default)]
struct Scope<'c> {
    elements: FxHashMap<(Value, IndexId), Scalar<'c>>,
    atoms: FxHashMap<AtomId, spirv::Value<'c>>,
}

impl<'t, 'c> Emitter<'t, 'c> {
    pub fn new(task: &'t Task<'t>, shader: &'t Shader<'c>, indices: &'t Indices) -> Self {
        Self {
            task,
            group: task.group,
            graph: task.group.graph,
            shader,
            code: shader.code,
            indices,
            variables: RefCell::default(),
            scopes: RefCell::new(vec![Scope::default()]),
            provided: RefCell::default(),
            binding_types: RefCell::default(),
        }
    }

    pub fn element(&self, value: Value, at: Index<'t>) -> Scalar<'c> {
        if let Some(&provided) = self.provided.borrow().get(&value) {
            return provided;
        }
        if let Some(known) = self.recall(|scope| scope.elements.get(&(value, at.id)).copied()) {
            return known;
        }
        let scalar = if self.task.inputs.contains_key(&value) {
            let (subrange, ty) = (self.subrange(value, at.range()), self.graph.ty(value));
            let buffer = self.typed(self.shader.bind(subrange, ty.element, false), ty);
            self.load_from(buffer, at.offset(-(subrange.start as i64)))
        } else {
            self.compute(value, at)
        };
        self.remember_element(value, at, scalar);
        scalar
    }

    pub fn remember_element(&self, value: Value, at: Index<'t>, scalar: Scalar<'c>) {
        self.remember(|scope| scope.elements.insert((value, at.id), scalar));
    }

    pub fn elements(&self, values: &[Value], at: Index<'t>) -> Vec<Scalar<'c>> {
        values.iter().map(|&value| self.element(value, at)).collect()
    }

    /// Where to load these positions of an input from. Their range may be wider than the one that fusion saw.
    pub fn subrange(&self, value: Value, range: (i64, i64)) -> Subrange {
        let (subrange, ty) = (self.task.inputs[&value], self.graph.ty(value));
        let whole = Subrange::whole(subrange.buffer, ty);
        debug_assert!(whole.holds(ty, range), "{range:?} of {ty}");
        if subrange.holds(ty, range) && !self.shader.writes(subrange.buffer) { subrange } else { whole }
    }

    /// Takes the element from the widest aligned group that it is known to lie in, which neighbours share.
    pub fn load_from(&self, buffer: Buffer<'c>, at: Index<'t>) -> Scalar<'c> {
        let element = buffer.element();
        // Bytes also come in pairs, as in blocks of an even size that start with a 16-bit scale.
        // So do the parts of complex numbers.
        let pays = |&size: &usize| match size {
            2 => element.device_bits() <= 8 || matches!(element, Element::F32 | Element::F64),
            _ => size == 4 || size <= element.count_in(16),
        };
        let mut groups = [64, 32, 16, 8, 4, 2].into_iter().filter(pays);
        let group = groups.find(|&size| at.place_in_group(size).is_some()).unwrap_or(1);
        let (base, offset) = self.address(buffer, at, group, group);
        buffer.load_from_group(base, offset, group as u32)
    }

    fn compute(&self, value: Value, at: Index<'t>) -> Scalar<'c> {
        let node = self.graph.node(value.node);
        match node.op {
            Op::Splat(bits) => self.code.constant(node.types[0].element, bits),
            Op::Iota => Scalar::from_value(Element::I32, self.number(at)),
            Op::Map(op) => {
                let operands = node.operands.iter().enumerate();
                Scalar::apply(
                    op,
                    &Vec::from_iter(operands.map(|(place, &it)| self.operand(op, place, it, at))),
                )
            }
            Op::View(_) | Op::Pad { .. } | Op::Concatenate { .. } | Op::Keep => {
                let choices = access::access(self.graph, node, at).operands.into_iter().rev();
                let chosen =
                    choices.fold(None, |otherwise, (Entry { value, at }, tests)| {
                        let scalar = self.element(value, at);
                        Some(otherwise.map_or(scalar, |otherwise| {
                            Scalar::select(self.all_hold(tests), scalar, otherwise)
                        }))
                    });
                chosen.unwrap_or_else(|| unreachable!("an element of {value} comes from nowhere"))
            }
            _ => unreachable!("{value} is neither an input nor inlined"),
        }
    }

    /// Gives the template's own result to the elements that are computed next, whatever their position.
    pub fn provide(&self, value: Value, scalar: Scalar<'c>) {
        self.provided.borrow_mut().insert(value, scalar);
    }

    /// Calls a combiner or a comparator.
    pub fn call(&self, function: &Graph, arguments: &[Scalar<'c>]) -> Vec<Scalar<'c>> {
        let apply = |op, operands: &[Scalar<'c>]| Ok::<_, Infallible>(Scalar::apply(op, operands));
        let Ok(results) =
            function.evaluate(arguments, |element, bits| self.code.constant(element, bits), apply);
        results
    }

    /// Computes all outputs at these positions and stores them. `prepare` is called before each position.
    pub fn store_outputs(&self, positions: &[Index<'t>], prepare: impl Fn(usize)) {
        self.store_outputs_of_size(self.group.output_count(), positions, prepare);
    }

    /// The same for just those that have this many elements.
    pub fn store_outputs_of_size(&self, count: usize, positions: &[Index<'t>], prepare: impl Fn(usize)) {
        let outputs = self.group.outputs.iter().copied().enumerate();
        let (numbers, values): (Vec<_>, Vec<_>) =
            outputs.filter(|&(_, it)| self.graph.ty(it).count() == count).unzip();
        let compute = |(lane, &at)| {
            prepare(lane);
            self.elements(&values, at)
        };
        // An output may overwrite an input, so nothing is stored until everything is loaded.
        let lanes: Vec<_> = positions.iter().enumerate().map(compute).collect();
        for (place, output) in numbers.into_iter().enumerate() {
            self.store(output, positions, &lanes.iter().map(|lane| lane[place]).collect::<Vec<_>>());
        }
    }

    /// As [`Emitter::store_outputs`], at those positions whose test holds or that have none.
    pub fn store_existing<T>(&self, positions: &[Index<'t>], tests: &[T], prepare: impl Fn(usize))
    where
        T: Clone + IntoIterator<Item = Within<'t>>,
    {
        let key = |tests: &T| tests.clone().into_iter().map(|test| (test.index.id, test.limit));
        if tests.iter().all(|other| key(other).eq(key(&tests[0]))) {
            return self.when(self.all_hold(tests[0].clone()), || self.store_outputs(positions, prepare));
        }
        let conditions: Vec<_> = tests.iter().map(|tests| self.all_hold(tests.clone())).collect();
        for (lane, (&at, condition)) in positions.iter().zip(conditions).enumerate() {
            self.when(condition, || self.store_outputs(&[at], |_| prepare(lane)));
        }
    }

    pub fn store(&self, output: usize, positions: &[Index<'t>], scalars: &[Scalar<'c>]) {
        self.store_to(self.output(output), positions, scalars);
        if let Some((_, decision)) = self.task.decision.as_ref().filter(|(decisive, _)| *decisive == output) {
            decision.write(self.shader, scalars[0]);
        }
    }

    pub fn store_to(&self, buffer: Buffer<'c>, positions: &[Index<'t>], scalars: &[Scalar<'c>]) {
        let is_group = positions[0].place_in_group(positions.len()) == Some(0)
            && positions.iter().enumerate().all(|(lane, at)| at.id == (positions[0] + lane).id);
        if let (true, Ok(quad)) = (is_group, scalars.try_into()) {
            let (base, offset) = self.address(buffer, positions[0], 4, 4);
            return buffer.store4(base, offset, quad);
        }
        if let (true, Ok(pair), 32..) = (is_group, scalars.try_into(), buffer.element().bits()) {
            let (base, offset) = self.address(buffer, positions[0], 2, 2);
            return buffer.store2(base, offset, pair);
        }
        for (&at, &scalar) in positions.iter().zip(scalars) {
            let (base, offset) = self.address(buffer, at, 4, 1);
            buffer.store(base, offset, scalar);
        }
    }

    pub fn output(&self, output: usize) -> Buffer<'c> {
        let ty = self.graph.ty(self.group.outputs[output]);
        self.typed(self.shader.buffer(self.task.outputs[output], ty, true), ty)
    }

    pub fn scratch(&self, name: Scratch) -> Buffer<'c> {
        let found = self.task.scratch.iter().find(|scratch| scratch.0 == name);
        let Some((_, ty, id)) = found else { unreachable!("no kernel has written {name:?}") };
        self.typed(self.shader.buffer(*id, ty, self.task.written().any(|written| written == *id)), ty)
    }

    /// Makes an index of a number that the caller knows to be in `0..extent`.
    pub fn index(&self, number: spirv::Value<'c>, extent: usize) -> Index<'t> {
        self.index_with(number, extent, Variation::None)
    }

    pub(super) fn index_with(
        &self,
        number: spirv::Value<'c>,
        extent: usize,
        variation: Variation,
    ) -> Index<'t> {
        self.variables.borrow_mut().push(number);
        self.indices.variable_with(extent, variation)
    }

    pub fn number(&self, index: Index<'t>) -> spirv::Value<'c> {
        let Sum { terms, constant } = index.sum();
        let sum =
            terms.iter().fold(self.code.u32(0), |sum, &(atom, factor)| sum + self.atom(atom) * factor as u32);
        sum + constant as u32
    }

    pub fn all_hold(&self, tests: impl IntoIterator<Item = Within<'t>>) -> spirv::Value<'c> {
        let holds = |Within { index, limit }| {
            self.exact_number(index.id, limit).lt(self.size(index.varies(), Use::Limit, limit as usize))
        };
        tests.into_iter().fold(self.code.bool(true), |all, test| all & holds(test))
    }

    pub fn when(&self, condition: spirv::Value<'c>, then: impl FnOnce()) {
        match condition.as_constant() {
            Some(1) => then(),
            _ => self.code.when(condition, || self.scoped(then)),
        }
    }

    /// Calls `then` where the number is less than `limit`. Lavapipe makes a load whose address is the same
    /// in all lanes even when no lane is active, so the index is in range whatever the number is.
    pub fn when_below(&self, number: spirv::Value<'c>, limit: usize, then: impl FnOnce(Index<'t>)) {
        let end = self.size(true, Use::Places, limit);
        self.when(number.lt(end), || then(self.index(number.min(end - 1), limit)));
    }

    pub fn repeat(&self, count: usize, body: impl FnOnce(Index<'t>)) {
        match count {
            1 => body(self.indices.constant(0)),
            _ => self.code.repeat(count as u32, |trip| self.scoped(|| body(self.index(trip, count)))),
        }
    }

    /// A loop whose trips have `unroll` copies of the body, which must divide `count`.
    pub fn repeat_unrolled(&self, count: usize, unroll: usize, body: impl Fn(Index<'t>)) {
        self.repeat(count / unroll, |trip| (0..unroll).for_each(|copy| body(trip * unroll + copy)));
    }

    /// Forgets afterwards what `block` computed. Code in a branch or a loop must be written inside this.
    pub fn scoped<T>(&self, block: impl FnOnce() -> T) -> T {
        self.scopes.borrow_mut().push(Scope::default());
        let result = block();
        self.scopes.borrow_mut().pop();
        result
    }

    fn recall<T>(&self, find: impl Fn(&Scope<'c>) -> Option<T>) -> Option<T> {
        self.scopes.borrow().iter().rev().find_map(find)
    }

    fn remember<T>(&self, insert: impl FnOnce(&mut Scope<'c>) -> T) {
        self.scopes.borrow_mut().last_mut().map(insert);
    }

    /// A position as a part that neighbours share, which is never negative, and a constant.
    /// The access moves `width` neighbours.
    fn address(
        &self,
        buffer: Buffer<'c>,
        at: Index<'t>,
        group: usize,
        width: usize,
    ) -> (spirv::Value<'c>, u32) {
        let constant = at.sum().constant;
        let offset = match at.place_in_group(group) {
            _ if constant >= 0 && at.range().0 >= constant => constant,
            Some(place) => place as i64,
            None => 0,
        };
        self.strided_position(buffer, at.offset(-offset), offset as usize, width)
    }

    pub(super) fn atom(&self, id: AtomId) -> spirv::Value<'c> {
        if let Some(known) = self.recall(|scope| scope.atoms.get(&id).copied()) {
            return known;
        }
        let (varies, sizes) = (self.indices.varies(id), &self.shader.sizes);
        let number = match self.indices.atom(id) {
            Atom::Variable(number) => return self.variables.borrow()[number],
            Atom::Quotient(dividend, divisor) if varies => {
                let most = self.indices.get(dividend).range().1;
                sizes.divide(self.exact_number(dividend, 0), most, Use::Divisor, divisor as usize)[0]
            }
            Atom::Quotient(dividend, divisor) => self.exact_number(dividend, 0) / divisor as u32,
            Atom::Remainder { dividend, divisor, .. } if divisor.count_ones() == 1 && !varies => {
                self.exact_number(dividend, 0) % divisor as u32
            }
            Atom::Remainder { dividend, divisor, quotient } => {
                self.number(self.indices.get(dividend))
                    - self.number(self.indices.get(quotient))
                        * self.size(varies, Use::Divisor, divisor as usize)
            }
            Atom::Confined(index, max) => {
                self.exact_number(index, max).min(self.size(varies, Use::Last, max as usize))
            }
            Atom::Multiple(index, factor) => {
                self.number(self.indices.get(index)) * self.size(varies, Use::Factor, factor as usize)
            }
            Atom::Read(tensor, at, max) => {
                self.check_width(max, i32::MAX.into());
                self.element(tensor, self.indices.get(at)).clamp_index(self.size(
                    true,
                    Use::Clamp,
                    max as usize,
                ))
            }
        };
        self.remember(|scope| scope.atoms.insert(id, number));
        number
    }

    /// Sums may wrap, but what is divided or compared must fit 32 bits, with negative values above `limit`.
    fn exact_number(&self, id: IndexId, limit: i64) -> spirv::Value<'c> {
        let index = self.indices.get(id);
        let (low, high) = index.range();
        self.check_width(high.max(limit) - low.min(0), u32::MAX.into());
        self.number(index)
    }

    fn check_width(&self, span: i64, most: i64) {
        if span > most {
            self.shader
                .fail(error!(ResourceExhausted, "an index spans {span} positions, over the limit of {most}"));
        }
    }
}
