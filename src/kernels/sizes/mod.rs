//! Sizes that a kernel takes at run time, so that one pipeline serves a program at many sizes.
//!
//! The kernel is still written for one size, and its dispatch carries the numbers. So it is right whatever is
//! taken out. What makes two sizes' kernels equal is that nothing in the code follows from those numbers: a
//! test stays where a tile happens to divide its axis, and a loop of one trip stays a loop.

mod operands;
mod strides;
mod tiles;

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::emitter::Emitter;
use crate::spirv::{Builder, Value};

/// Whether a size looks like one that a model's author chose, such as 384, rather than an input's length.
/// An inner axis of such a size stays constant. A length that is round by chance costs a few more pipelines.
pub fn is_round(size: usize) -> bool {
    size == 1 || size.is_multiple_of(32)
}

/// What a number is used as. Equal numbers share a place only within one use, or else a length that happens
/// to equal a stride would change the code.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Use {
    Workgroups,
    Threads,
    Trips,
    /// The first workgroup of a bundle's member.
    First,
    /// The size of an axis, and its last position.
    Limit,
    Last,
    /// The largest that an index which is read from memory may be.
    Clamp,
    Divisor,
    /// The number of tiles along an axis of a product.
    Tiles(usize),
    Factor,
    /// Within the binding with this number.
    Stride(u32),
    /// A constant of the program.
    Operand,
    /// The bound of a position that is computed, as a scatter's is.
    Places,
}

/// The numbers that one kernel has taken out.
pub struct Sizes<'c> {
    code: &'c Builder,
    /// Without this, they all stay constants.
    pub vary: bool,
    taken: RefCell<FxHashMap<(Use, u32, usize), Value<'c>>>,
}

impl<'c> Sizes<'c> {
    pub fn new(code: &'c Builder) -> Self {
        Self { code, vary: false, taken: RefCell::default() }
    }

    pub fn get(&self, purpose: Use, number: usize) -> Value<'c> {
        self.derived(purpose, number as u32, 0, number as u32)
    }

    /// The quotient and the remainder of a dividend that is at most `most`.
    pub fn divide(&self, dividend: Value<'c>, most: i64, purpose: Use, divisor: usize) -> [Value<'c>; 2] {
        let quotient = if self.vary && most < 1 << 31 && divisor < 1 << 31 {
            let (multiplier, shift) = reciprocal(divisor as u32);
            let [multiplier, shift] = [(1, multiplier), (2, shift)]
                .map(|(part, it)| self.derived(purpose, divisor as u32, part, it));
            (dividend.multiply_high(multiplier) + dividend) >> shift
        } else {
            dividend / self.get(purpose, divisor)
        };
        [quotient, dividend - quotient * self.get(purpose, divisor)]
    }

    fn derived(&self, purpose: Use, of: u32, part: usize, number: u32) -> Value<'c> {
        match self.vary {
            true => {
                *self.taken.borrow_mut().entry((purpose, of, part)).or_insert_with(|| self.code.size(number))
            }
            false => self.code.u32(number),
        }
    }
}

/// Granlund and Montgomery's multiplier and shift: `n / divisor` is `(n * multiplier / 2^32 + n) >> shift`.
fn reciprocal(divisor: u32) -> (u32, u32) {
    let shift = divisor.next_power_of_two().ilog2();
    ((((u64::from((1 << shift) - divisor)) << 32) / u64::from(divisor) + 1) as u32, shift)
}

impl<'c> Emitter<'_, 'c> {
    /// Whether this task's code must not depend on its sizes.
    pub fn sizes_vary(&self) -> bool {
        self.task.config.sizes_vary && self.shader.sizes.vary
    }

    /// A constant, unless it `varies`.
    pub fn size(&self, varies: bool, purpose: Use, number: usize) -> Value<'c> {
        if varies && self.sizes_vary() {
            self.shader.sizes.get(purpose, number)
        } else {
            self.code.u32(number as u32)
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn a_reciprocal_divides_exactly(
            divisor in prop_oneof![1..100u32, 1..1u32 << 31],
            near in prop_oneof![0..1u32 << 31, Just(i32::MAX as u32)],
        ) {
            let (multiplier, shift) = super::reciprocal(divisor);
            let multiple = near / divisor * divisor;
            for dividend in [near, multiple, multiple.saturating_sub(1)] {
                let high = ((u64::from(dividend) * u64::from(multiplier)) >> 32) as u32;
                prop_assert_eq!((high + dividend) >> shift, dividend / divisor);
            }
        }
    }
}
