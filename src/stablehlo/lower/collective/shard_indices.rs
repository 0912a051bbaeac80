//! Gathers from and scatters into a shard, by indices into the whole array.
//!
//! With rows 4 to 7 of a table, the index 5 becomes 1. A gather gives zeros for the rows of other shards, so that the
//! devices' results add up to the whole. A scatter drops them, as it does any index out of range.

use crate::error::{Result, ensure};
use crate::ir::{Element, IndexDimensions, Tensor, other_axes};
use crate::stablehlo::attribute::Attribute;
use crate::stablehlo::lower::step::Step;
use crate::stablehlo::spmd::INDEXED_SHARD;

/// All have the shape of the indices, and are for the dimension that each index is into.
pub struct ShardIndices<'b> {
    indices: Tensor<'b>,
    starts: Tensor<'b>,
    last_of_whole: Tensor<'b>,
    sizes: Tensor<'b>,
}

impl<'b> ShardIndices<'b> {
    /// `None` unless the partitioner has marked the operation. `shard` is the shape of its operand.
    pub fn of(
        step: &Step<'_, 'b>,
        shard: &[usize],
        indices: Tensor<'b>,
        dimensions: &IndexDimensions,
    ) -> Result<Option<Self>> {
        let Some(Attribute::Reshard(mark)) = step.attributes.get(INDEXED_SHARD) else { return Ok(None) };
        ensure!(indices.element().is_integer(), InvalidArgument, "the indices must be integers");
        let (builder, counts) = (step.builder, mark.from.counts());
        let indices = match indices.element() {
            Element::I32 => indices,
            Element::U64 => indices.min(u32::MAX as f64).convert(Element::I64),
            _ => indices.convert(Element::I64),
        };
        let along_vector = |value: &dyn Fn(usize, usize) -> usize| {
            let of_axis = |&axis: &usize| {
                step.lowering.peers.per_device(indices.element(), |device| value(device, axis))?.reshape(&[1])
            };
            let vector = builder
                .concatenate(&dimensions.indexed.iter().map(of_axis).collect::<Result<Vec<_>>>()?, 0)?;
            match dimensions.index_vector < indices.rank() {
                true => vector.broadcast(&indices.dims(), &[dimensions.index_vector]),
                false => vector.reshape(&[])?.broadcast(&indices.dims(), &[]),
            }
        };
        Ok(Some(Self {
            starts: along_vector(&|device, axis| mark.from.tile(device, axis) * shard[axis])?,
            last_of_whole: along_vector(&|_, axis| (counts[axis] * shard[axis]).saturating_sub(1))?,
            sizes: along_vector(&|_, axis| shard[axis])?,
            indices,
        }))
    }

    pub fn for_scatter(&self) -> Tensor<'b> {
        self.indices - self.starts
    }

    pub fn gather(
        &self,
        shard: Tensor<'b>,
        dimensions: &IndexDimensions,
        sizes: &[usize],
    ) -> Result<Tensor<'b>> {
        let local = self.indices.max(0.0).min(self.last_of_whole) - self.starts;
        let gathered = shard.gather(local, dimensions, sizes)?;
        let mut is_outside = local.lt(0.0) | local.ge(self.sizes);
        if dimensions.index_vector < local.rank() {
            let component = |index| is_outside.take(dimensions.index_vector, index);
            let any: Result<_> = (1..dimensions.indexed.len())
                .try_fold(component(0)?, |any, index| Ok(any | component(index)?));
            is_outside = any?;
        }
        let batch_axes = other_axes(gathered.rank(), &dimensions.window);
        Ok(gathered.replace_where(is_outside.broadcast(&gathered.dims(), &batch_axes)?, 0.0))
    }
}
