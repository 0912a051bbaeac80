//! How a value is spread over the devices.
//!
//! Meshes are gone by now. An axis is just each device's coordinate along it, so shardings from different meshes
//! and notations compare equal if they place the data alike. Axes have prime sizes: a mesh axis of 4 is two of 2.

use std::collections::HashMap;
use std::sync::Arc;

use crate::error::{Result, ensure};
use crate::ir::{Grid, TensorType, Tiling, UNKNOWN_SIZE};
use crate::stablehlo::quantization::QuantizedType;
use crate::stablehlo::syntax::Type;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Axis {
    /// By device.
    coordinates: Arc<[usize]>,
    pub size: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sharding {
    /// The axes that cut each dimension, major first. The value is replicated along those that appear nowhere.
    pub dims: Vec<Vec<Axis>>,
    /// Along these, each device holds a term, and the value is their sum. They are sorted.
    pub unreduced: Vec<Axis>,
}

impl Axis {
    /// The axes, major first, that together give each of the grid's devices this coordinate below `size`.
    pub fn primes(size: usize, grid: Grid, coordinate: impl Fn(usize) -> usize) -> Vec<Self> {
        let (mut axes, mut rest) = (Vec::new(), size);
        while let Some(prime) = (2..=rest).find(|&it| rest.is_multiple_of(it)) {
            rest /= prime;
            let coordinates = (0..grid.devices()).map(|device| coordinate(device) / rest % prime).collect();
            axes.push(Self { coordinates, size: prime });
        }
        axes
    }
}

/// How many places the axes have together.
pub fn places<'a>(axes: impl IntoIterator<Item = &'a Axis>) -> usize {
    axes.into_iter().fold(1, |count, axis| count.saturating_mul(axis.size))
}

/// Which of them a device is at.
pub fn place<'a>(axes: impl IntoIterator<Item = &'a Axis>, device: usize) -> usize {
    axes.into_iter().fold(0, |place, axis| place * axis.size + axis.coordinates[device])
}

/// Whether as many devices are at each place. An axis and itself are not, nor are most from two different meshes.
pub fn are_independent(axes: &[Axis]) -> bool {
    let Some(devices) = axes.first().map(|axis| axis.coordinates.len()) else { return true };
    if !devices.is_multiple_of(places(axes)) {
        return false;
    }
    let mut counts = vec![0; places(axes)];
    (0..devices).for_each(|device| counts[place(axes, device)] += 1);
    counts.iter().all(|&count| count == counts[0])
}

/// A tensor's sizes. Tokens, tuples and the rest have none.
pub fn dims_of(ty: &Type) -> &[usize] {
    match ty {
        Type::Tensor(ty) | Type::Quantized(QuantizedType { stored: ty, .. }) => &ty.dims,
        _ => &[],
    }
}

pub fn divides(count: usize, size: usize) -> bool {
    count == 1 || (size != UNKNOWN_SIZE && size.is_multiple_of(count))
}

impl Sharding {
    /// Each device has all of it.
    pub fn whole(ty: &Type) -> Self {
        Self { dims: vec![Vec::new(); dims_of(ty).len()], unreduced: Vec::new() }
    }

    pub fn axes(&self) -> impl Iterator<Item = &Axis> {
        self.dims.iter().flatten().chain(&self.unreduced)
    }

    /// The number of tiles along each dimension.
    pub fn counts(&self) -> Vec<usize> {
        self.dims.iter().map(places).collect()
    }

    pub fn tiles(&self) -> usize {
        places(self.dims.iter().flatten())
    }

    /// The position of a device's tile along a dimension.
    pub fn tile(&self, device: usize, dimension: usize) -> usize {
        place(&self.dims[dimension], device)
    }

    pub fn reduced(self) -> Self {
        Self { unreduced: Vec::new(), ..self }
    }

    pub fn without(mut self, axes: &[Axis]) -> Self {
        self.dims
            .iter_mut()
            .chain([&mut self.unreduced])
            .for_each(|own| own.retain(|axis| !axes.contains(axis)));
        self
    }

    /// Drops the minor axes that would cut a dimension unevenly: 6 rows over 4 devices are two copies of 2 tiles.
    pub fn fitted_to(mut self, ty: &Type) -> Self {
        for (axes, &size) in self.dims.iter_mut().zip(dims_of(ty)) {
            while !divides(places(&*axes), size) {
                axes.pop();
            }
        }
        self
    }

    /// What one device holds of a value of this type.
    pub fn shard_type(&self, whole: &Type) -> Result<Type> {
        let counts = self.counts();
        let is_even = counts.iter().zip(dims_of(whole)).all(|(&count, &size)| divides(count, size));
        ensure!(is_even, Unimplemented, "{whole} cannot be cut into {counts:?} equal tiles");
        let shard = |ty: &TensorType| {
            let dims = ty.dims.iter().zip(&counts).map(|(size, count)| size / count).collect();
            Arc::new(TensorType { element: ty.element, dims })
        };
        Ok(match whole {
            Type::Tensor(ty) => Type::Tensor(shard(ty)),
            Type::Quantized(ty) => {
                let keeps_scales = ty.quantization.axis.is_none_or(|axis| counts.get(axis) == Some(&1));
                ensure!(
                    keeps_scales && self.unreduced.is_empty(),
                    Unimplemented,
                    "a quantized tensor cannot be unreduced, or sharded along the axis of its scales"
                );
                Type::Quantized(QuantizedType {
                    stored: shard(&ty.stored),
                    quantization: ty.quantization.clone(),
                })
            }
            _ => whole.clone(),
        })
    }

    pub fn tiling(&self, grid: Grid) -> Tiling {
        let mut copies: HashMap<usize, usize> = HashMap::new();
        let mut key = |partition| {
            let copy =
                copies.entry(place(self.axes(), partition)).and_modify(|count| *count += 1).or_default();
            (
                place(self.dims.iter().flatten(), partition),
                *copy,
                place(&self.unreduced, partition),
                partition,
            )
        };
        let mut keys: Vec<_> = (0..grid.partitions).map(&mut key).collect();
        keys.sort();
        Tiling {
            counts: self.counts(),
            terms: places(&self.unreduced),
            partitions: keys.iter().map(|key| key.3).collect(),
        }
    }
}
