//! Scatters. StableHLO's windows and index vectors become one row-major position for each update.
//!
//! `x.at[[2, 9]].add(u)`, for an `x` of `[4, 3]`, has the positions `6 7 8` and `-1 -1 -1`, which are dropped.

use std::sync::Arc;

use super::movement::Layout;
use super::{
    Builder, Function, IndexDimensions, Tensor, check_axes, check_positions, common_dims, pick, types_of,
};
use crate::error::{Result, ensure};
use crate::ir::{Collisions, Element, Graph, Op, row_major_strides};

impl Builder {
    /// As in XLA, a window that is partly outside the targets is dropped whole.
    pub fn scatter<'b>(
        &'b self,
        targets: &[Tensor<'b>],
        indices: Tensor<'b>,
        updates: &[Tensor<'b>],
        dimensions: &IndexDimensions,
        unique: bool,
        combiner: &Function<'b>,
    ) -> Result<Vec<Tensor<'b>>> {
        let (dims, update_dims) = (common_dims(targets)?, common_dims(updates)?);
        check_axes("window dimensions", &dimensions.window, update_dims.len())?;
        let mut sizes = vec![1; dims.len()];
        for (along, &axis) in dimensions.spanned(dims.len())?.into_iter().zip(&dimensions.window) {
            sizes[along] = update_dims[axis];
        }
        check_positions("a scatter into", targets[0])?;
        let target_positions = Layout::dense(self.positions(targets[0].count())?);
        let windows = dimensions.windows(&dims, &row_major_strides(&dims), indices, &sizes)?;
        ensure!(
            windows.dims == update_dims,
            InvalidArgument,
            "expected updates of shape {:?}, got {update_dims:?}",
            windows.dims
        );

        let (mut start, mut inside) = (self.scalar(Element::I32, 0.0), self.scalar(Element::Bool, 1.0));
        for (shift, index) in windows.shifts {
            let index = if index.element().bits() < 32 { index.convert(Element::I32) } else { index };
            inside = inside & index.ge(0.0) & index.le(shift.max as f64);
            start = start + index.convert(Element::I32) * shift.stride as f64;
        }
        let batch_dims = pick(&update_dims, &windows.batch_axes);
        let spread = |tensor: Tensor<'b>| {
            tensor.broadcast_to(&batch_dims)?.broadcast(&update_dims, &windows.batch_axes)
        };
        let positions = spread(start)? + target_positions.restride(&update_dims, windows.strides.clone())?;
        // The innermost axes that each window spans whole make a row, which collides whole or not at all.
        let mut row = 1;
        for (axis, &whole) in (0..update_dims.len()).rev().zip(dims.iter().rev()) {
            let spans_it = update_dims[axis] == whole && windows.strides[axis] == row as i64;
            if !spans_it || windows.batch_axes.contains(&axis) {
                break;
            }
            row *= whole;
        }
        let collisions = match row {
            // One window cannot collide with itself.
            _ if unique || batch_dims.iter().all(|&size| size == 1) => Collisions::None,
            0 | 1 => Collisions::Any,
            _ => Collisions::Rows { length: row, period: 1 },
        };
        combiner.scatter_at(targets, positions.replace_where(spread(!inside)?, -1.0), updates, collisions)
    }

    /// The combiner that keeps the update.
    pub(super) fn assignment(&self, elements: &[Element]) -> Result<Arc<Graph>> {
        self.scalar_function(&elements.repeat(2), |both| Ok(both[elements.len()..].to_vec()))
    }

    /// Chooses one of each set of equal positions, by writing over the `i32` ballot there. It gives the
    /// ballots, and whether each position is chosen. One outside the ballots may count as either.
    pub fn elect<'b>(
        &'b self,
        ballots: Tensor<'b>,
        positions: Tensor<'b>,
    ) -> Result<(Tensor<'b>, Tensor<'b>)> {
        let (voters, assign) = (
            self.positions(positions.count())?.reshape(&positions.dims())?,
            self.assignment(&[Element::I32])?,
        );
        let ballots = self.scatter_at(&[ballots], positions, &[voters], Collisions::Any, &assign)?[0];
        Ok((ballots, ballots.at_positions(positions)?.equal(voters)))
    }

    /// Combines each update into the row-major position beside it.
    pub fn scatter_at<'b>(
        &'b self,
        targets: &[Tensor<'b>],
        positions: Tensor<'b>,
        updates: &[Tensor<'b>],
        collisions: Collisions,
        combiner: &Arc<Graph>,
    ) -> Result<Vec<Tensor<'b>>> {
        if positions.count() == 0 {
            return Ok(targets.to_vec());
        }
        check_positions("a scatter into", targets[0])?;
        let op = Op::Scatter { collisions, combiner: combiner.clone() };
        self.node(op, &[targets, &[positions], updates].concat(), types_of(targets))
    }
}
