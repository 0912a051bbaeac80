//! Indices and loops over axes that vary.

use super::Use;
use crate::index::{Index, Variation};
use crate::kernels::emitter::Emitter;
use crate::spirv::Value;

impl<'t, 'c> Emitter<'t, 'c> {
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
}
