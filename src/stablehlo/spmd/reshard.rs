//! Works out who needs which piece from whom, for a value to go from one sharding to another.

use std::collections::{BTreeMap, HashMap};

use super::sharding::{Axis, Sharding, place, places};
use crate::ir::Piece;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reshard {
    pub from: Sharding,
    pub to: Sharding,
    /// Devices at different places along these have unrelated values: replicas, and the axes of a `shard_map`.
    pub(super) manual: Vec<Axis>,
    pub(super) devices: usize,
}

/// What a device has: its place along the axes that no data crosses, its tile, and its term.
type Holding = (usize, Vec<usize>, usize);

impl Reshard {
    /// The number of terms that are combined for each element.
    pub fn terms(&self) -> usize {
        places(self.reduced_axes())
    }

    /// Whether it is less data to reduce first, than for each device to fetch all the terms of its new tile.
    pub fn needs_all_reduce(&self) -> bool {
        self.terms() > 1 && self.to.tiles() < self.from.tiles() * self.terms()
    }

    /// The devices that have the terms of one copy of one tile.
    pub fn reduction_groups(&self) -> Vec<Vec<usize>> {
        let mut groups: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for ((class, tile, term), holders) in self.holders() {
            for (copy, device) in holders.into_iter().enumerate() {
                groups.entry((class, tile.clone(), copy)).or_insert_with(|| vec![0; self.terms()])[term] =
                    device;
            }
        }
        groups.into_values().collect()
    }

    /// What is left to do after an all-reduce.
    pub fn once_reduced(mut self) -> Self {
        self.from.unreduced.retain(|axis| self.to.unreduced.contains(axis));
        self
    }

    /// A value that becomes unreduced is the first device's term.
    pub fn gives_zeros(&self, device: usize) -> bool {
        place(self.to.unreduced.iter().filter(|axis| !self.from.unreduced.contains(axis)), device) != 0
    }

    /// Whether each new tile is a part of the device's old one.
    pub fn is_local(&self) -> bool {
        self.terms() == 1 && self.to.dims.iter().zip(&self.from.dims).all(|(to, from)| to.starts_with(from))
    }

    /// Where a local reshard's new tile starts along a dimension of the old one, in pieces.
    pub fn first_piece(&self, device: usize, dimension: usize) -> usize {
        place(&self.to.dims[dimension][self.from.dims[dimension].len()..], device)
    }

    /// How many pieces an old tile has along each dimension.
    pub fn pieces_offered(&self) -> Vec<usize> {
        pieces_in_a_tile(&self.from, &self.to)
    }

    /// And a new tile.
    pub fn pieces_taken(&self) -> Vec<usize> {
        pieces_in_a_tile(&self.to, &self.from)
    }

    /// For each device, the pieces of its new tile in row-major order, term after term.
    pub fn sources(&self) -> Vec<Vec<Piece>> {
        let (holders, offered, taken) = (self.holders(), self.pieces_offered(), self.pieces_taken());
        let of_device = |device| {
            let own = self.holding(device);
            // Each copy of the value serves its own devices, so a device takes what it has from itself.
            let copy = holders[&own].iter().position(|&it| it == device).unwrap_or(0);
            let source = |term, number: usize| {
                let (mut tile, mut index, mut after) = (Vec::new(), 0, taken.iter().product::<usize>());
                for (dimension, (&offered, &taken)) in offered.iter().zip(&taken).enumerate() {
                    after /= taken;
                    let position = self.to.tile(device, dimension) * taken + number / after % taken;
                    tile.push(position / offered);
                    index = index * offered + position % offered;
                }
                Piece { device: holders[&(own.0, tile, term)][copy], index }
            };
            let numbers = 0..taken.iter().product();
            (0..self.terms())
                .flat_map(|term| numbers.clone().map(move |number| source(term, number)))
                .collect()
        };
        (0..self.devices).map(of_device).collect()
    }

    fn reduced_axes(&self) -> impl Iterator<Item = &Axis> {
        self.from.unreduced.iter().filter(|axis| !self.to.unreduced.contains(axis))
    }

    fn holding(&self, device: usize) -> Holding {
        let kept = self.from.unreduced.iter().filter(|axis| self.to.unreduced.contains(axis));
        let tile = self.from.dims.iter().map(|axes| place(axes, device)).collect();
        (place(self.manual.iter().chain(kept), device), tile, place(self.reduced_axes(), device))
    }

    /// Since the axes are independent, every holding has as many devices.
    fn holders(&self) -> HashMap<Holding, Vec<usize>> {
        let mut holders: HashMap<_, Vec<_>> = HashMap::new();
        (0..self.devices).for_each(|device| holders.entry(self.holding(device)).or_default().push(device));
        holders
    }
}

/// The pieces are the largest that lie within one tile of each sharding.
fn pieces_in_a_tile(sharding: &Sharding, other: &Sharding) -> Vec<usize> {
    let pieces = |(own, other): (usize, usize)| {
        (1..other).find(|it| (it * own).is_multiple_of(other)).unwrap_or(other)
    };
    sharding.counts().into_iter().zip(other.counts()).map(pieces).collect()
}
