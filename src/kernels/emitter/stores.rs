//! Stores a task's outputs. Neighbours that fill an aligned quad or pair go out as one vector.

use super::Emitter;
use crate::index::{Index, Within};
use crate::spirv::{Buffer, Scalar};

impl<'t, 'c> Emitter<'t, 'c> {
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
}
