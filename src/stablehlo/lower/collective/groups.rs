//! Which devices a collective joins: the specification's process groups.

use crate::error::{Result, bail, ensure, error};
use crate::ir::{Grid, MAX_DEVICES, Piece};
use crate::stablehlo::attribute::Attribute;
use crate::stablehlo::lower::step::Step;
use crate::stablehlo::spmd;

/// No device is in two.
pub struct Groups {
    lists: Vec<Vec<usize>>,
    /// For each device, its group and its place there.
    places: Vec<Option<(usize, usize)>>,
}

/// What the numbers in a collective's attribute stand for.
#[derive(Clone, Copy)]
enum Ids {
    /// Each partition forms these groups by itself.
    Replicas,
    /// And each replica these.
    Partitions,
    /// A group has all the partitions of its replicas.
    WholeReplicas,
    Devices,
}

impl Groups {
    pub fn new(lists: Vec<Vec<usize>>, devices: usize) -> Result<Self> {
        let mut places = vec![None; devices];
        for (group, members) in lists.iter().enumerate() {
            for (place, &device) in members.iter().enumerate() {
                ensure!(
                    places[device].replace((group, place)).is_none(),
                    InvalidArgument,
                    "a device is listed twice"
                );
            }
        }
        Ok(Self { lists, places })
    }

    /// Those of the attribute `replica_groups`. If that is empty, there is one of all.
    pub fn of(step: &Step<'_, '_>) -> Result<Self> {
        let (grid, ids) = (step.lowering.peers.grid, Ids::of(step)?);
        let mut listed = rows(step, "replica_groups", ids)?;
        listed.retain(|row| !row.is_empty());
        if listed.is_empty() {
            listed.push((0..ids.count(grid)).collect());
        }
        Self::new(listed.iter().flat_map(|row| ids.devices(row, grid)).collect(), grid.devices())
    }

    /// Itself, if every device is in a group.
    pub fn covering(self) -> Result<Self> {
        match self.places.iter().position(Option::is_none) {
            Some(device) => bail!(InvalidArgument, "device {device} is in none of its groups"),
            None => Ok(self),
        }
    }

    /// The sizes that occur.
    pub fn sizes(&self) -> Vec<usize> {
        let mut sizes: Vec<_> = self.lists.iter().map(Vec::len).collect();
        sizes.sort();
        sizes.dedup();
        sizes
    }

    pub fn size(&self) -> Result<usize> {
        match self.sizes()[..] {
            [size] => Ok(size),
            _ => bail!(InvalidArgument, "its groups must all have one size"),
        }
    }

    pub fn members(&self, device: usize) -> Option<&[usize]> {
        self.places[device].map(|(group, _)| &self.lists[group][..])
    }

    pub fn place(&self, device: usize) -> Option<usize> {
        self.places[device].map(|(_, place)| place)
    }

    /// When each member offers a piece for each, those that are for this one.
    pub fn own_pieces(&self, device: usize) -> Vec<Piece> {
        let Some((group, index)) = self.places[device] else { return Vec::new() };
        self.lists[group].iter().map(|&device| Piece { device, index }).collect()
    }
}

/// For each device, the one that a `collective_permute` has send to it.
pub fn sources(step: &Step<'_, '_>) -> Result<Vec<Option<usize>>> {
    let (grid, ids) = (step.lowering.peers.grid, Ids::of(step)?);
    let mut sources = vec![None; grid.devices()];
    for pair in rows(step, "source_target_pairs", ids)?.iter().flat_map(|row| ids.devices(row, grid)) {
        let [source, target] = pair[..] else {
            bail!(InvalidArgument, "expected pairs of a source and a target")
        };
        ensure!(
            sources[target].replace(source).is_none(),
            InvalidArgument,
            "a device is the target of two pairs"
        );
    }
    Ok(sources)
}

/// The rows of a matrix of ids, without the negative numbers that pad the shorter ones.
fn rows(step: &Step<'_, '_>, name: &str, ids: Ids) -> Result<Vec<Vec<usize>>> {
    let grid = step.lowering.peers.grid;
    let matrix = match step.attributes.get(name) {
        Some(Attribute::Dense(matrix)) if matrix.ty.count() <= MAX_DEVICES * MAX_DEVICES => matrix,
        _ if grid == Grid::ONE_DEVICE => return Ok(Vec::new()),
        Some(Attribute::Record { fields, .. }) => {
            return spmd::replica_groups(step.lowering.module, fields, ids.count(grid));
        }
        _ => bail!(Unimplemented, "`{name}` must be a matrix of numbers, or axes of a mesh"),
    };
    let numbers = matrix.integers().ok_or_else(|| error!(InvalidArgument, "`{name}` must hold integers"))?;
    if let Some(id) = numbers.iter().find(|&&id| id >= ids.count(grid) as i64) {
        let Grid { replicas, partitions } = grid;
        let cause = format!(
            "`{name}` has the id {id}, but the program has {replicas} replicas of {partitions} partitions"
        );
        ensure!(
            grid != Grid::ONE_DEVICE,
            Unimplemented,
            "{cause}: state them as the module's `mhlo.num_replicas` and `mhlo.num_partitions`"
        );
        bail!(InvalidArgument, "{cause}");
    }
    let width = matrix.ty.dims.last().map_or(1, |&width| width.max(1));
    Ok(numbers.chunks(width).map(|row| row.iter().filter_map(|&id| id.try_into().ok()).collect()).collect())
}

impl Ids {
    fn of(step: &Step<'_, '_>) -> Result<Self> {
        let has_channel = step.attributes.fields("channel_handle")?.integer_or("handle", 0)? > 0;
        let spans_partitions = matches!(
            &*step.op.name,
            "stablehlo.all_gather" | "stablehlo.all_reduce" | "stablehlo.reduce_scatter"
        );
        Ok(match has_channel {
            false => Self::Replicas,
            true if step.attributes.flag("use_global_device_ids")? => Self::Devices,
            true if spans_partitions => Self::WholeReplicas,
            true => Self::Partitions,
        })
    }

    fn count(self, grid: Grid) -> usize {
        match self {
            Self::Replicas | Self::WholeReplicas => grid.replicas,
            Self::Partitions => grid.partitions,
            Self::Devices => grid.devices(),
        }
    }

    /// The lists of devices that one list of ids stands for.
    fn devices(self, ids: &[usize], grid: Grid) -> Vec<Vec<usize>> {
        let device = |replica, partition| replica * grid.partitions + partition;
        let in_partition =
            |partition| ids.iter().map(|&replica| device(replica, partition)).collect::<Vec<_>>();
        let in_replica = |replica| ids.iter().map(|&partition| device(replica, partition)).collect();
        match self {
            Self::Replicas => (0..grid.partitions).map(in_partition).collect(),
            Self::Partitions => (0..grid.replicas).map(in_replica).collect(),
            Self::WholeReplicas => vec![(0..grid.partitions).flat_map(in_partition).collect()],
            Self::Devices => vec![ids.to_vec()],
        }
    }
}
