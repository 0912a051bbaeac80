//! The two things that set the devices of one program apart: a device's own number, and what it is sent.

use std::sync::Arc;

use crate::error::{Result, error};
use crate::ir::{Builder, DEVICE_CHANNEL, Element, Grid, Piece, Routes, Tensor, TensorType};
use crate::stablehlo::lower::functions::{Functions, Search};
use crate::stablehlo::spmd;
use crate::stablehlo::syntax::Operation;

pub struct Peers<'b> {
    pub grid: Grid,
    builder: &'b Builder,
    /// An `i32`, if anything in the program may need it.
    number: Option<Tensor<'b>>,
}

impl<'b> Peers<'b> {
    pub fn new(
        builder: &'b Builder,
        grid: Grid,
        main: &Operation,
        functions: &Functions<'_>,
    ) -> Result<Self> {
        let users = Search::new(|op| {
            let name = op.name.strip_prefix("stablehlo.").unwrap_or_default();
            matches!(name, "all_reduce" | "cross-replica-sum" | "partition_id" | "replica_id")
                || name.starts_with("collective_")
                || spmd::depends_on_device(op)
        });
        let is_needed = grid.devices() > 1 && users.in_operation(main, functions);
        let number = is_needed.then(|| builder.receive(DEVICE_CHANNEL, TensorType::new(Element::I32, &[])));
        Ok(Self { grid, builder, number: number.transpose()? })
    }

    /// A scalar that has its own value on each device.
    pub fn per_device(&self, element: Element, value: impl Fn(usize) -> usize) -> Result<Tensor<'b>> {
        let values: Vec<_> = (0..self.grid.devices()).map(|device| value(device) as f64).collect();
        if values.iter().all(|&it| it == values[0]) {
            return Ok(self.builder.scalar(element, values[0]));
        }
        let number = self.number.ok_or_else(|| error!(Internal, "the program has no device number"))?;
        let table = self.builder.table(TensorType::new(element, &[values.len()]), values)?;
        table.dynamic_slice(&[number], &[1])?.reshape(&[])
    }

    /// Pieces lie along the first axis. `sources` gives those that a device gets, which are as many for each.
    pub fn exchange(&self, pieces: Tensor<'b>, sources: impl Fn(usize) -> Vec<Piece>) -> Result<Tensor<'b>> {
        let mut dims = pieces.dims();
        let routes = Routes { pieces: dims[0], sources: (0..self.grid.devices()).map(sources).collect() };
        let keeps_its_own = |(device, sources): (usize, &Vec<Piece>)| {
            sources.iter().copied().eq((0..routes.pieces).map(|index| Piece { device, index }))
        };
        if routes.sources.iter().enumerate().all(keeps_its_own) {
            return Ok(pieces);
        }
        dims[0] = routes.taken();
        self.builder.exchange(pieces, &Arc::new(routes))?.reshape(&dims)
    }

    /// Each device gets the tensor of its source, or zeros if it has none.
    pub fn take_from(&self, own: Tensor<'b>, source: impl Fn(usize) -> Option<usize>) -> Result<Tensor<'b>> {
        let piece = |device| vec![Piece { device: source(device).unwrap_or(device), index: 0 }];
        let taken = self.exchange(own.reshape(&[1, own.count()])?, piece)?.reshape(&own.dims())?;
        self.zero_where(taken, |device| source(device).is_none())
    }

    pub fn zero_where(&self, own: Tensor<'b>, is_zero: impl Fn(usize) -> bool) -> Result<Tensor<'b>> {
        let condition = self.per_device(Element::Bool, |device| is_zero(device).into())?;
        Ok(match condition.as_splat() {
            Some(0) => own,
            Some(_) => own.full_like(0.0),
            None => own.replace_where(condition, 0.0),
        })
    }
}
