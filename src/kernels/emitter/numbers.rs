//! Between symbolic positions and the 32-bit numbers that a kernel computes with.
//!
//! [`Emitter::index`] names a number `t`, the template makes `4t + 3` of it, and [`Emitter::number`] writes
//! the code for that.

use super::Emitter;
use crate::error::error;
use crate::index::{Atom, AtomId, Index, IndexId, Sum, Variation, Within};
use crate::kernels::sizes::Use;
use crate::spirv::{self, Buffer};

impl<'t, 'c> Emitter<'t, 'c> {
    /// Makes an index of a number that the caller knows to be in `0..extent`.
    pub fn index(&self, number: spirv::Value<'c>, extent: usize) -> Index<'t> {
        self.index_with(number, extent, Variation::None)
    }

    pub(in crate::kernels) fn index_with(
        &self,
        number: spirv::Value<'c>,
        extent: usize,
        variation: Variation,
    ) -> Index<'t> {
        self.variables.borrow_mut().push(number);
        self.indices.variable_with(extent, variation)
    }

    /// Writes the code that computes the index.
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

    /// A position as a part that neighbours share, which is never negative, and a constant.
    /// The access moves `width` neighbours.
    pub(super) fn address(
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

    pub(in crate::kernels) fn atom(&self, id: AtomId) -> spirv::Value<'c> {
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
