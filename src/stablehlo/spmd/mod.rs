//! Partitioning: from a module of whole arrays with shardings, to the module that each device runs.
//!
//! With `x[8, 6]` cut in two by columns and `w[6, 4]` by rows, `dot(x, w)` becomes a `dot` of `[8, 3]` and `[3, 4]`,
//! and a `vkpjrt.reshard` that adds the two devices' terms.
//!
//! Shardy usually comes first, gives every value a sharding and puts reshards where they differ. But the result is
//! right whatever the annotations inside the program say: each value's actual sharding is tracked here, and an operand
//! is resharded to what its operation's `rule` allows. One with no rule gets whole operands.

mod annotations;
mod control;
mod hlo_sharding;
mod mesh;
mod operation;
mod partitioner;
mod reshape;
mod reshard;
mod rules;
mod sharding;
mod shardy;

use std::borrow::Cow;

use self::annotations::Annotations;
pub use self::mesh::replica_groups;
use self::partitioner::Partitioner;
pub use self::reshard::Reshard;
use self::sharding::Sharding;
use super::attribute::Attribute;
use super::lower::{Functions, function_type};
use super::syntax::{Module, Operation, Type};
use crate::error::{Result, ensure};
use crate::ir::{Distribution, Grid, MAX_DEVICES};

/// On a `send` or a `recv`, the one partition that talks to the host.
pub const ONLY_PARTITION: &str = "only_partition";
/// On a `gather` or a `scatter`, its operand's sharding if that cuts a dimension which the indices are into.
pub const INDEXED_SHARD: &str = "indexed_shard";

const COUNTS: [[&str; 2]; 2] =
    [["mhlo.num_replicas", "stablehlo.num_replicas"], ["mhlo.num_partitions", "stablehlo.num_partitions"]];

impl Module {
    pub fn grid(&self) -> Result<Grid> {
        let count = |name| Result::Ok(self.root.attributes.integer_or(name, 1)?.max(1) as usize);
        let [replicas, partitions] = COUNTS.map(|[name, other]| Result::Ok(count(name)?.max(count(other)?)));
        let grid = Grid { replicas: replicas?, partitions: partitions? };
        let devices = grid.devices();
        ensure!(
            devices <= MAX_DEVICES,
            Unimplemented,
            "the program is for {devices} devices, and the limit is {MAX_DEVICES}"
        );
        Ok(grid)
    }

    /// For a host that gives the grid in its options, and need not repeat it in the program.
    pub fn set_grid(&mut self, grid: Grid) -> Result<()> {
        let own = self.grid()?;
        let agrees = |own, given| own == 1 || own == given;
        if !agrees(own.replicas, grid.replicas) || !agrees(own.partitions, grid.partitions) {
            return Err(own.conflict(grid));
        }
        for ([name, _], count) in COUNTS.into_iter().zip([grid.replicas, grid.partitions]) {
            self.root.attributes.set(name, Attribute::integer(count.min(i64::MAX as usize) as i64));
        }
        Ok(())
    }
}

/// The types of an entry function's parameters and results on each device, and how those make up whole arrays.
pub fn ports(module: &Module, function: &Operation) -> Result<(Vec<Type>, Vec<Type>, Option<Distribution>)> {
    let ((inputs, outputs), grid) = (function_type(function)?, module.grid()?);
    if grid == Grid::ONE_DEVICE {
        return Ok((inputs.to_vec(), outputs.to_vec(), None));
    }
    let [parameters, results] = Annotations::new(module)?.of_ports(function)?;
    let shards = |types: &[Type], shardings: &[Sharding]| {
        types.iter().zip(shardings).map(|(ty, sharding)| sharding.shard_type(ty)).collect::<Result<Vec<_>>>()
    };
    let tilings = |types: &[Type], shardings: &[Sharding]| {
        let of_port = |(ty, sharding): (&Type, &Sharding)| match ty {
            Type::Tuple(_) => {
                ty.leaves().into_iter().map(|leaf| Sharding::whole(leaf).tiling(grid)).collect()
            }
            _ => vec![sharding.tiling(grid)],
        };
        types.iter().zip(shardings).flat_map(of_port).collect()
    };
    let distribution =
        Distribution { grid, parameters: tilings(inputs, &parameters), results: tilings(outputs, &results) };
    Ok((shards(inputs, &parameters)?, shards(outputs, &results)?, Some(distribution)))
}

/// The module with each device's version of the entry function, and warnings of what will be slow in it.
pub fn per_device<'m>(module: &'m Module, entry: Option<&str>) -> Result<(Cow<'m, Module>, Vec<String>)> {
    if module.grid()?.partitions == 1 {
        return Ok((Cow::Borrowed(module), Vec::new()));
    }
    let functions = Functions::new(module)?;
    let main = functions.entry(entry)?;
    let (function, values, warnings) = Partitioner::new(module, functions)?.entry(main)?;
    let mut partitioned = Module { values, ..module.clone() };
    let originals = module.root.regions.iter().flat_map(|region| &region.operations);
    let copies = partitioned.root.regions.iter_mut().flat_map(|region| &mut region.operations);
    if let Some((_, copy)) = originals.zip(copies).find(|(original, _)| std::ptr::eq(*original, main)) {
        *copy = function;
    }
    Ok((Cow::Owned(partitioned), warnings))
}

/// Whether it only gives its operand another sharding.
pub fn is_reshard(op: &Operation) -> bool {
    const SHARDY: &str = "all_gather all_reduce all_slice all_to_all collective_permute reduce_scatter \
        replicated_to_unreduced reshard sharded_to_unreduced sharding_constraint";
    op.name.strip_prefix("sdy.").is_some_and(|name| SHARDY.split(' ').any(|known| known == name))
        || custom_call_target(op) == Some("Sharding")
}

/// Whether it is one that the partitioner made, and that acts differently on each device.
pub fn depends_on_device(op: &Operation) -> bool {
    &*op.name == "vkpjrt.reshard"
        || [ONLY_PARTITION, INDEXED_SHARD].iter().any(|mark| op.attributes.has(mark))
}

fn custom_call_target(op: &Operation) -> Option<&str> {
    op.attributes.get("call_target_name")?.as_text()
}
