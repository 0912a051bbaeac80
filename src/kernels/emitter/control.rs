//! Branches and loops. What was computed inside one is forgotten at its end, since later code cannot use it.

use super::{Emitter, Scope};
use crate::index::Index;
use crate::kernels::sizes::Use;
use crate::spirv;

impl<'t, 'c> Emitter<'t, 'c> {
    pub fn when(&self, condition: spirv::Value<'c>, then: impl FnOnce()) {
        match condition.as_constant() {
            Some(1) => then(),
            _ => self.code.when(condition, || self.scoped(then)),
        }
    }

    /// Calls `then` where the number is less than `limit`. The index is in range whatever the number is,
    /// because lavapipe makes a load whose address is the same in all lanes even when no lane is active. See
    /// `test_one_dropped_update_touches_nothing` in tests/test_device_limits.py.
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

    pub(super) fn recall<T>(&self, find: impl Fn(&Scope<'c>) -> Option<T>) -> Option<T> {
        self.scopes.borrow().iter().rev().find_map(find)
    }

    pub(super) fn remember<T>(&self, insert: impl FnOnce(&mut Scope<'c>) -> T) {
        self.scopes.borrow_mut().last_mut().map(insert);
    }
}
