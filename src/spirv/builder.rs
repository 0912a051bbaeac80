//! The kernel builder: constants, built-in inputs and control flow.

use std::cell::{Cell, RefCell};

use rspirv::spirv::Op as Core;

use super::buffer::Binding;
use super::code::{BlockId, Code, Id, Input, Node, Op, Type};
use super::{Value, emit};
use crate::error::{Result, ensure};
use crate::plan::Kernel;
use crate::target::{Family, Target};

/// A compare-and-swap loop has no bound; this many trips count towards the iteration limit.
const CONTENDED_TRIPS: u32 = 64;

/// The choices about a whole kernel that change how its code is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dialect {
    /// The size that it asks for if it uses subgroups. Without one, it must not use them.
    pub subgroup_size: Option<u32>,
    /// Forms that suit a driver that runs on the CPU, such as loads from texel buffers.
    pub cpu_idioms: bool,
}

impl Dialect {
    pub fn usual(target: &Target) -> Self {
        Self { subgroup_size: target.capabilities.subgroup_size(), cpu_idioms: target.family == Family::Cpu }
    }
}

/// Records one kernel. A value must not be used outside the closure that made it.
pub struct Builder {
    target: Target,
    dialect: Dialect,
    pub(super) code: RefCell<Code>,
    pub(super) bindings: RefCell<Vec<Binding>>,
    /// How many times the current block may run, and the loop trips so far; see [`Self::iterations`].
    repeats: Cell<u64>,
    iterations: Cell<u64>,
    /// The node at which the present stage began.
    pub(super) stage: Cell<Option<Id>>,
}

impl Builder {
    pub fn new(target: &Target) -> Self {
        Self::with_dialect(target, Dialect::usual(target))
    }

    pub fn with_dialect(target: &Target, dialect: Dialect) -> Self {
        Self {
            target: target.clone(),
            dialect,
            code: RefCell::new(Code::new()),
            bindings: RefCell::default(),
            repeats: Cell::new(1),
            iterations: Cell::new(0),
            stage: Cell::new(None),
        }
    }

    pub fn finish(&self, workgroup_size: u32) -> Result<Kernel> {
        Ok(self.finish_with_sizes(workgroup_size)?.0)
    }

    /// Also gives what its dispatch must pass for each [`Builder::size`] that it uses.
    pub fn finish_with_sizes(&self, workgroup_size: u32) -> Result<(Kernel, Vec<u32>)> {
        let (code, target) = (self.code.borrow(), &self.target);
        ensure!(
            target.capabilities.float64 || code.nodes.iter().all(|node| node.kind != Type::F64),
            Unimplemented,
            "the program computes in f64, which this device lacks (shaderFloat64): the setting f64_as_f32 computes it in f32"
        );
        ensure!(
            (1..=target.capabilities.max_workgroup_size).contains(&workgroup_size),
            Internal,
            "a kernel has workgroups of {workgroup_size}, and the device allows {}",
            target.capabilities.max_workgroup_size
        );
        if let Some(limit) = target.quirks.iteration_limit {
            ensure!(
                self.iterations() <= limit.into(),
                ResourceExhausted,
                "a kernel may loop {} times, and this driver stops loops after {limit}",
                self.iterations()
            );
        }
        emit::kernel(&code, &self.bindings.borrow(), target, self.dialect, workgroup_size)
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// The most loop trips that one invocation makes in the code so far, as Mesa 22 counts them.
    pub fn iterations(&self) -> u64 {
        self.iterations.get()
    }

    pub fn bool(&self, value: bool) -> Value<'_> {
        self.literal(Type::Bool, value.into())
    }

    pub fn u32(&self, value: u32) -> Value<'_> {
        self.literal(Type::U32, value.into())
    }

    pub fn f32(&self, value: f32) -> Value<'_> {
        self.literal(Type::F32, value.to_bits().into())
    }

    /// A number that is no part of the kernel's code, for its dispatch passes it. Once there is no room for more,
    /// it is a constant after all.
    pub fn size(&self, value: u32) -> Value<'_> {
        let serial = self.code.borrow().nodes.len() as u32;
        self.input(Input::Size { serial, value })
    }

    pub fn workgroup_id(&self, axis: usize) -> Value<'_> {
        self.input(Input::WorkgroupId(axis as u32))
    }

    pub fn local_index(&self) -> Value<'_> {
        self.input(Input::LocalIndex)
    }

    pub fn subgroup_id(&self) -> Value<'_> {
        self.input(Input::SubgroupId)
    }

    pub fn subgroup_lane(&self) -> Value<'_> {
        self.input(Input::SubgroupLane)
    }

    /// Waits for the workgroup, and makes its writes to shared memory visible.
    pub fn barrier(&self) {
        self.ordered(Node::statement(Op::Barrier { buffers: false }, &[]));
    }

    /// A [`barrier`](Self::barrier) that also makes the workgroup's writes to buffers visible to it.
    pub fn memory_barrier(&self) {
        self.ordered(Node::statement(Op::Barrier { buffers: true }, &[]));
    }

    /// Loads from buffers of [`Access::ReadInStage`](super::Access) are not shared with any before this point.
    pub fn begin_stage(&self) {
        self.stage.set(Some(self.ordered(Node::statement(Op::Removed, &[])).id));
    }

    pub fn when(&self, condition: Value<'_>, then: impl FnOnce()) {
        self.branch(condition, then, || ());
    }

    /// With a constant condition, only that side's closure is called.
    pub fn branch(&self, condition: Value<'_>, then: impl FnOnce(), otherwise: impl FnOnce()) {
        debug_assert_eq!(condition.kind, Type::Bool);
        match condition.as_constant() {
            Some(0) => otherwise(),
            Some(_) => then(),
            None => {
                let blocks = [self.block(true, then).0, self.block(true, otherwise).0];
                self.code.borrow_mut().control(Op::If, blocks, condition.id);
            }
        }
    }

    /// A rolled loop over `0..count`.
    pub fn repeat<'b>(&'b self, count: u32, body: impl FnOnce(Value<'b>)) {
        match count {
            0 => {}
            1 => body(self.u32(0)),
            _ => self.repeat_up_to(self.u32(count), count, body),
        }
    }

    /// The same for a count from one to `most`.
    pub fn repeat_up_to<'b>(&'b self, count: Value<'b>, most: u32, body: impl FnOnce(Value<'b>)) {
        let counter = self.register(self.u32(0));
        // The test comes last: a CPU driver runs all that follows it once more, with no lane active.
        let trip = || {
            let index = counter.get();
            body(index);
            counter.set(index + 1);
            (index + 1).lt(count)
        };
        self.repeat_while(most, trip, || ());
    }

    /// `max_trips` only counts towards [`iterations`](Self::iterations); it does not end the loop.
    pub fn repeat_while<'b>(
        &'b self,
        max_trips: u32,
        condition: impl FnOnce() -> Value<'b>,
        body: impl FnOnce(),
    ) {
        let repeats = self.repeats.get();
        self.iterations
            .set(self.iterations().saturating_add(repeats.saturating_mul(u64::from(max_trips) + 1)));
        self.repeats.set(repeats.saturating_mul(max_trips.into()));
        let (first, (condition, second)) = self.block(false, || (condition(), self.block(true, body).0));
        self.repeats.set(repeats);
        self.code.borrow_mut().control(Op::Loop, [first, second], condition.id);
    }

    /// Replaces a word with a function of itself. `atomic` applies an atomic instruction to that word.
    pub(super) fn compare_and_swap_loop<'b>(
        &'b self,
        atomic: impl Fn(Core, &[Value<'b>]) -> Value<'b>,
        update: impl FnOnce(Value<'b>) -> Value<'b>,
    ) {
        let seen = self.register(atomic(Core::AtomicLoad, &[]));
        let attempt = || {
            let expected = seen.get();
            let word = update(expected);
            // Most updates of a maximum change nothing, and so need not contend.
            self.when(word.not_equal(expected), || {
                seen.set(atomic(Core::AtomicCompareExchange, &[word, expected]));
            });
            seen.get().not_equal(expected)
        };
        self.repeat_while(CONTENDED_TRIPS, attempt, || ());
    }

    pub(super) fn literal(&self, kind: Type, bits: u64) -> Value<'_> {
        self.pure(Node::new(Op::Constant(bits), kind, &[]))
    }

    pub(super) fn input(&self, input: Input) -> Value<'_> {
        self.pure(Node::new(Op::Input(input), Type::U32, &[]))
    }

    pub(super) fn pure(&self, node: Node) -> Value<'_> {
        let kind = node.kind;
        self.value(kind, self.code.borrow_mut().pure(node))
    }

    pub(super) fn ordered(&self, node: Node) -> Value<'_> {
        let kind = node.kind;
        self.value(kind, self.code.borrow_mut().ordered(node))
    }

    pub(super) fn global(&self, node: Node) -> Value<'_> {
        let kind = node.kind;
        self.value(kind, self.code.borrow_mut().global(node))
    }

    fn value(&self, kind: Type, id: Id) -> Value<'_> {
        Value { builder: self, id, kind }
    }

    pub(super) fn block<T>(&self, conditional: bool, fill: impl FnOnce() -> T) -> (BlockId, T) {
        let block = self.code.borrow_mut().open(conditional);
        let result = fill();
        self.code.borrow_mut().close();
        (block, result)
    }
}
