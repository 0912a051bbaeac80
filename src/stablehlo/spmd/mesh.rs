//! A named grid of devices, and the axes and replica groups that it gives.

use std::collections::BTreeMap;

use super::sharding::Axis;
use super::shardy;
use crate::error::{Result, bail, ensure, error};
use crate::ir::Grid;
use crate::stablehlo::attribute::{Attribute, Attributes};
use crate::stablehlo::syntax::Module;

pub struct Mesh {
    /// Major first.
    pub axes: Vec<(String, usize)>,
    /// The partition at each position. Empty if they are in order.
    pub partitions: Vec<usize>,
}

/// Of an axis: the size of what is more major than it, and its own size. `"x":(2)4` is `(2, 4)`.
pub type SubAxis = (usize, usize);

/// The coordinate of a position along an axis is `position / stride % size`.
struct Span {
    stride: usize,
    size: usize,
}

impl Mesh {
    /// Those that the module declares, by name.
    pub fn all(module: &Module) -> Result<Vec<(&str, Self)>> {
        let mut meshes = Vec::new();
        for op in module.root.regions.iter().flat_map(|region| &region.operations) {
            if let ("sdy.mesh", Some(Attribute::Shardy(text))) = (&*op.name, op.attributes.get("mesh")) {
                meshes.push((op.attributes.text("sym_name")?, shardy::parse_mesh(text)?));
            }
        }
        Ok(meshes)
    }

    /// From the fields of a `#stablehlo.mesh`.
    fn inlined(fields: &Attributes) -> Result<Self> {
        let axis = |axis| {
            let fields = record(axis)?;
            ensure!(fields.size("size")? > 0, InvalidArgument, "an axis of the mesh is empty");
            Ok((fields.text("name")?.to_owned(), fields.size("size")?))
        };
        let axes = fields.list("axes")?.iter().map(axis).collect::<Result<_>>()?;
        Ok(Self { axes, partitions: fields.sizes("device_ids")? })
    }

    pub fn axis(&self, name: &str, part: Option<SubAxis>, grid: Grid) -> Result<Vec<Axis>> {
        let Span { stride, size } = self.span(name, part)?;
        if size == 1 {
            return Ok(Vec::new());
        }
        let positions = self.positions(grid.partitions)?;
        Ok(Axis::primes(size, grid, |device| positions[device % grid.partitions] / stride % size))
    }

    fn span(&self, name: &str, part: Option<SubAxis>) -> Result<Span> {
        let index = self.axes.iter().position(|(own, _)| own == name);
        let index = index.ok_or_else(|| error!(InvalidArgument, "the mesh has no axis {name:.100}"))?;
        let whole = self.axes[index].1;
        let (before, size) = part.unwrap_or((1, whole));
        let outer = before.saturating_mul(size);
        ensure!(whole.is_multiple_of(outer), InvalidArgument, "the axis {name:.100} has no such part");
        Ok(Span { stride: product(&self.axes[index + 1..]).saturating_mul(whole / outer), size })
    }

    /// For each partition.
    fn positions(&self, partitions: usize) -> Result<Vec<usize>> {
        let devices = product(&self.axes);
        ensure!(
            devices == partitions,
            InvalidArgument,
            "the mesh has {devices} devices, and the program {partitions} partitions"
        );
        let position = |partition| match &self.partitions[..] {
            [] => Some(partition),
            listed => listed.iter().position(|&it| it == partition).filter(|_| listed.len() == partitions),
        };
        let positions: Option<_> = (0..partitions).map(position).collect();
        positions.ok_or_else(|| error!(InvalidArgument, "the mesh must list each partition once"))
    }
}

/// What a `#stablehlo.replica_group_mesh_axes` stands for: the members of a group differ only along its axes.
///
/// In a mesh of `"x"=2, "y"=2`, the axis `"x"` gives `[[0, 2], [1, 3]]`.
pub fn replica_groups(module: &Module, fields: &Attributes, ids: usize) -> Result<Vec<Vec<usize>>> {
    let mesh = match fields.get("mesh") {
        // VHLO stores a symbol as a string.
        Some(Attribute::Symbol(name) | Attribute::String(name)) => {
            let found = Mesh::all(module)?.into_iter().find(|(own, _)| own == name);
            found.ok_or_else(|| error!(InvalidArgument, "there is no mesh @{name:.100}"))?.1
        }
        _ => Mesh::inlined(fields.fields("mesh")?)?,
    };
    let span = |axis| {
        let fields = record(axis)?;
        let part = match fields.sizes("sub_axis_info")?[..] {
            [] => None,
            [before, size] => Some((before, size)),
            _ => bail!(InvalidArgument, "`sub_axis_info` must have two sizes"),
        };
        mesh.span(fields.text("name")?, part)
    };
    let spans = fields.list("axes")?.iter().map(span).collect::<Result<Vec<_>>>()?;

    let mut groups: BTreeMap<usize, BTreeMap<Vec<usize>, usize>> = BTreeMap::new();
    for (id, mut position) in mesh.positions(ids)?.into_iter().enumerate() {
        let mut coordinates = Vec::new();
        for Span { stride, size } in &spans {
            coordinates.push(position / stride % size);
            position -= position / stride % size * stride;
        }
        groups.entry(position).or_default().insert(coordinates, id);
    }
    Ok(groups.into_values().map(|members| members.into_values().collect()).collect())
}

fn record(attribute: &Attribute) -> Result<&Attributes> {
    attribute.as_fields().ok_or_else(|| error!(InvalidArgument, "expected an axis of a mesh"))
}

fn product(axes: &[(String, usize)]) -> usize {
    axes.iter().fold(1, |all, (_, size)| all.saturating_mul(*size))
}
