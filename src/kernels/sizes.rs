//! Sizes that a kernel takes at run time, so that one pipeline serves a program at many sizes.
//!
//! The kernel is still written for one size, and its dispatch carries the numbers. So it is right whatever is
//! taken out. What makes two sizes' kernels equal is that nothing in the code follows from those numbers: a
//! test stays where a tile happens to divide its axis, and a loop of one trip stays a loop.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::emitter::Emitter;
use crate::index::access::{Entry, behind_static_views};
use crate::index::{Index, Sum, Variation};
use crate::ir::{self, Binary, Element, MAX_ELEMENTS, Op, ScalarOp, TensorType};
use crate::spirv::{Buffer, Builder, Scalar, Value};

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
    pub fn new(code: &'c Builder, vary: bool) -> Self {
        Self { code, vary, taken: RefCell::default() }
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

impl<'t, 'c> Emitter<'t, 'c> {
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

    /// As [`Self::index`], for an extent that changes with the program's sizes.
    pub fn varying_index(&self, number: Value<'c>, extent: usize) -> Index<'t> {
        self.index_with(number, extent, if self.sizes_vary() { Variation::InQuads } else { Variation::None })
    }

    /// One of `count` tiles of an axis. If the axis varies, the index claims one more, so that every position
    /// made from it is tested against the axis's size, as it must be where the last tile sticks out.
    pub fn tile_index(&self, number: Value<'c>, count: usize, variation: Variation) -> Index<'t> {
        match variation != Variation::None && self.sizes_vary() {
            true => self.index_with(number, count + 1, variation),
            false => self.index(number, count),
        }
    }

    /// As [`Self::repeat`], for a count that changes with the program's sizes.
    pub fn repeat_varying(&self, count: usize, body: impl FnOnce(Index<'t>)) {
        match self.sizes_vary() {
            true => self.repeat_counted(count, |trip| body(self.varying_index(trip, count))),
            false => self.repeat(count, body),
        }
    }

    /// A loop over the tiles of an axis; see [`Self::tile_index`].
    pub fn repeat_over_tiles(&self, count: usize, variation: Variation, body: impl FnOnce(Index<'t>)) {
        if variation == Variation::None || !self.sizes_vary() {
            return self.repeat(count, body);
        }
        self.repeat_counted(count, |trip| body(self.tile_index(trip, count, variation)));
    }

    fn repeat_counted(&self, count: usize, body: impl FnOnce(Value<'c>)) {
        let trips = self.size(true, Use::Trips, count);
        self.code.repeat_up_to(trips, count as u32, |trip| self.scoped(|| body(trip)));
    }

    /// Splits a number below the product of the counts into a tile of each axis, the fastest first, and what is left.
    pub fn tile_indices<const N: usize>(
        &self,
        whole: Index<'t>,
        axes: [(usize, Variation); N],
        count_left: usize,
    ) -> ([Index<'t>; N], Index<'t>) {
        if !self.sizes_vary() {
            let mut rest = whole;
            let tiles = axes.map(|(count, _)| {
                let tile;
                (rest, tile) = rest.divide(count);
                tile
            });
            return (tiles, rest);
        }
        let mut rest = self.number(whole);
        let tiles = std::array::from_fn(|axis| {
            let ((count, variation), tile);
            (count, variation) = axes[axis];
            [rest, tile] = match variation {
                Variation::None if count == 1 => [rest, self.code.u32(0)],
                Variation::None => [rest / count as u32, rest % count as u32],
                _ => self.shader.sizes.divide(rest, whole.range().1, Use::Tiles(axis), count),
            };
            self.tile_index(tile, count, variation)
        });
        (tiles, self.varying_index(rest, count_left))
    }

    /// The number of a position in a buffer, with its strides taken out, and what is left of `offset` past it.
    /// Both stay multiples of `group` if they were.
    pub(super) fn strided_position(
        &self,
        buffer: Buffer<'c>,
        at: Index<'t>,
        mut offset: usize,
        group: usize,
    ) -> (Value<'c>, u32) {
        let Some((binding, ty)) = self.varying_binding(buffer) else {
            return (self.number(at), offset as u32);
        };
        let dims: Vec<_> = ty.dims.iter().copied().filter(|&size| size > 1).collect();
        let (row, Sum { terms, constant }) = (dims.last().copied().unwrap_or(1), at.sum());
        let is_plain_matrix = dims.len() <= 2 && is_round(row);
        let mut number = self.code.u32(0);
        for (atom, factor) in terms {
            let varies = factor.unsigned_abs() as usize >= row.max(2)
                && (!is_plain_matrix || (factor != row as i64 && self.indices.varies(atom)));
            number = number + self.atom(atom) * self.size(varies, Use::Stride(binding), factor as usize);
        }
        // Row 3 of a matrix 17 wide is three strides further, where otherwise it is a constant 51.
        for axis in 1..dims.len().saturating_sub(usize::from(is_round(row))) {
            let stride: usize = dims[axis..].iter().product();
            if stride.is_multiple_of(group) {
                number = number + self.size(true, Use::Stride(binding), stride) * (offset / stride) as u32;
                offset %= stride;
            }
        }
        (number + constant as u32, offset as u32)
    }

    /// Notes a buffer's type, for [`Self::strided_position`].
    pub(super) fn typed(&self, buffer: Buffer<'c>, ty: &'t TensorType) -> Buffer<'c> {
        if let Some(binding) = buffer.binding_number().filter(|_| self.sizes_vary()) {
            self.binding_types.borrow_mut().entry(binding).or_insert(ty);
        }
        buffer
    }

    fn varying_binding(&self, buffer: Buffer<'c>) -> Option<(u32, &'t TensorType)> {
        let binding = buffer.binding_number().filter(|_| self.sizes_vary())?;
        Some((binding, *self.binding_types.borrow().get(&binding)?))
    }

    /// An operand of a scalar operation. A constant there may be a size too: a mean divides by its number of
    /// terms, and an index is wrapped round its axis or kept inside it.
    pub(super) fn operand(&self, op: ScalarOp, place: usize, value: ir::Value, at: Index<'t>) -> Scalar<'c> {
        let scalar = self.element(value, at);
        let size = match (op, scalar.element()) {
            _ if !self.sizes_vary() => None,
            (ScalarOp::Binary(Binary::Divide), Element::F32) if place == 1 => self.as_count_of_terms(scalar),
            (
                ScalarOp::Binary(Binary::Add | Binary::Min) | ScalarOp::Compare { .. },
                Element::I32 | Element::I64,
            ) => self.as_end_of_axis(Entry { value, at }).map(|end| end.convert(scalar.element())),
            _ => None,
        };
        size.unwrap_or(scalar)
    }

    fn as_count_of_terms(&self, divisor: Scalar<'c>) -> Option<Scalar<'c>> {
        let bits = Scalar::apply(ScalarOp::Bitcast(Element::U32), &[divisor]).value().as_constant()?;
        let count = f32::from_bits(bits);
        (count >= 2.0 && count.fract() == 0.0 && !is_round(count as usize)).then(|| {
            let bits = Scalar::from_value(Element::U32, self.size(true, Use::Operand, bits as usize));
            Scalar::apply(ScalarOp::Bitcast(Element::F32), &[bits])
        })
    }

    /// If it is the size of an axis that the group reads or writes, or the last position there.
    fn as_end_of_axis(&self, entry: Entry<'t>) -> Option<Scalar<'c>> {
        let &Op::Splat(end) = self.graph.op(behind_static_views(self.graph, entry).value) else {
            return None;
        };
        let end = usize::try_from(end).ok().filter(|end| (2..=MAX_ELEMENTS).contains(end))?;
        let mut sizes =
            self.group.inputs.keys().chain(&self.group.outputs).flat_map(|&it| &self.graph.ty(it).dims);
        let is_end = sizes.any(|&size| size == end || size == end + 1);
        is_end.then(|| Scalar::from_value(Element::I32, self.size(true, Use::Operand, end)))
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
