//! Computes any element of any value of a task, by loading inputs and inlining everything else.
//!
//! Element `i` of `exp(reverse(x))`, with `x` an input of 8 elements, becomes `exp(load(x, 7 - i))`.

mod control;
mod numbers;
mod stores;

use std::cell::RefCell;
use std::convert::Infallible;

use rustc_hash::FxHashMap;

use super::shader::Shader;
use super::{Group, Scratch, Subrange, Task};
use crate::index::access::{self, Entry};
use crate::index::{AtomId, Index, IndexId, Indices};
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
    /// The template's own results; see [`Self::provide`].
    provided: RefCell<FxHashMap<Value, Scalar<'c>>>,
    /// The type of each binding, by its number. It is kept only where sizes vary, for the strides.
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

    /// The element at this position: provided, remembered, loaded or else computed.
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

    pub fn output(&self, output: usize) -> Buffer<'c> {
        let ty = self.graph.ty(self.group.outputs[output]);
        self.typed(self.shader.buffer(self.task.outputs[output], ty, true), ty)
    }

    pub fn scratch(&self, name: Scratch) -> Buffer<'c> {
        let found = self.task.scratch.iter().find(|scratch| scratch.0 == name);
        let Some((_, ty, id)) = found else { unreachable!("no kernel has written {name:?}") };
        self.typed(self.shader.buffer(*id, ty, self.task.written().any(|written| written == *id)), ty)
    }
}
