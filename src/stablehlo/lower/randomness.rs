//! The hidden state of the `rng` operation.
//!
//! Each run receives a seed, and each device its own. Every `rng` derives a key of its own from the current one,
//! and a loop that holds any carries a key that changes on each trip.

use std::cell::Cell;

use super::Lowering;
use super::functions::Search;
use crate::error::{Result, error};
use crate::ir::{Element, SEED_CHANNEL, Tensor, TensorType};
use crate::stablehlo::expand::derived_key;
use crate::stablehlo::syntax::Operation;

pub struct Randomness<'b> {
    users: Search<'b>,
    /// `None` in a program without `rng`.
    key: Cell<Option<Tensor<'b>>>,
    /// How many keys have been derived.
    count: Cell<u64>,
}

impl Randomness<'_> {
    pub fn new() -> Self {
        Self {
            users: Search::new(|op| &*op.name == "stablehlo.rng"),
            key: Cell::new(None),
            count: Cell::new(0),
        }
    }
}

impl<'b> Lowering<'b> {
    pub(super) fn seed(&self, main: &Operation) -> Result<()> {
        if self.randomness.users.in_operation(main, &self.functions) {
            self.randomness
                .key
                .set(Some(self.builder.receive(SEED_CHANNEL, TensorType::new(Element::U64, &[]))?));
        }
        Ok(())
    }

    pub(super) fn fresh_key(&self) -> Result<Tensor<'b>> {
        let Randomness { key, count, .. } = &self.randomness;
        let key = key.get().ok_or_else(|| error!(Internal, "the program has no seed"))?;
        Ok(derived_key(key, count.replace(count.get() + 1)))
    }

    /// The key that a loop carries, if it needs one.
    pub(super) fn key_for(&self, looping: &Operation) -> Result<Option<Tensor<'b>>> {
        let Randomness { users, key, .. } = &self.randomness;
        (key.get().is_some() && users.in_operation(looping, &self.functions))
            .then(|| self.fresh_key())
            .transpose()
    }

    pub(super) fn with_key<T>(&self, key: Option<Tensor<'b>>, lower: impl FnOnce() -> T) -> T {
        let outer = self.randomness.key.replace(key.or(self.randomness.key.get()));
        let lowered = lower();
        self.randomness.key.set(outer);
        lowered
    }
}
