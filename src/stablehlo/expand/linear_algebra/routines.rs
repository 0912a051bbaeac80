//! The IR's routines, which are each one kernel, and how large a matrix each may take.
//!
//! One workgroup does a whole matrix. So the limits keep it well within a GPU's watchdog, and within the
//! 65,535 trips that Mesa 22 allows a thread.

use super::Array;
use super::matrices::{COLUMNS, ROWS};
use crate::error::Result;
use crate::ir::linear_algebra::{LinearAlgebra, Routine};
use crate::ir::{Element, Op, Tensor};

/// The columns of a panel of LU or QR.
pub const PANEL: usize = 32;
/// A longer panel needs the whole device, and is factored by tensor operations, a column at a time.
const LONGEST_PANEL: usize = 1 << 13;
/// Rows times columns times steps. Beyond this, products between panels are faster.
const LARGEST_WHOLE: usize = 1 << 20;

/// The panels that one loop factors, and the columns that it keeps up to date. Those after them wait for one
/// deep product.
pub struct Block {
    pub panels: usize,
    pub columns: usize,
}

impl<'b> Array<'b> {
    /// Runs a routine on these matrices and any further operands. Gives the results as the IR has them.
    pub(super) fn run(self, routine: Routine, operands: &[Tensor<'b>]) -> Result<Vec<Self>> {
        let [batch, rows, columns] = self.shape();
        let problem = LinearAlgebra { routine, batch, rows, columns, is_complex: self.is_complex() };
        let types = problem.result_types(self.re.element());
        let mut tensors = self.builder().node(Op::LinearAlgebra(problem), operands, types)?.into_iter();
        let next = || {
            let re = tensors.next()?;
            Some(Self { re, im: self.im.filter(|_| re.element().is_float()).and_then(|_| tensors.next()) })
        };
        Ok(std::iter::from_fn(next).collect())
    }

    /// Runs a factorisation, of a panel if its diagonal has a start. The factors are the right way round.
    pub(super) fn factored<const N: usize>(
        self,
        routine: Routine,
        start: Option<Tensor<'b>>,
    ) -> Result<[Self; N]> {
        let mut results = self.run(routine, &[self.parts(), Vec::from_iter(start)].concat())?;
        results[0] = results[0].transposed_if(true)?;
        Ok(std::array::from_fn(|index| results[index]))
    }

    pub(super) fn is_too_long_for_a_workgroup(self) -> bool {
        self.shape()[ROWS].max(self.shape()[COLUMNS]) > LONGEST_PANEL
    }

    /// The columns of each block of LU or QR. Each block has kernels of its own, so there are at most eight.
    pub(super) fn block_width(self) -> usize {
        (self.shape()[ROWS].min(self.shape()[COLUMNS]) / 8).next_multiple_of(PANEL).max(4 * PANEL)
    }

    /// `None` if the matrix is better factored whole.
    pub(super) fn first_block(self, width: usize) -> Option<Block> {
        let [_, rows, columns] = self.shape();
        let steps = rows.min(columns);
        if steps <= PANEL || (rows * columns).saturating_mul(steps) <= LARGEST_WHOLE {
            return None;
        }
        let panels = ((steps - 1) / PANEL).min(width / PANEL);
        Some(Block { panels, columns: if columns <= width + PANEL { columns } else { panels * PANEL } })
    }

    /// Replaces the bottom right corner.
    pub(super) fn with_corner(self, corner: Self) -> Result<Self> {
        let start = |axis: usize| {
            self.builder().scalar(Element::I32, (self.dims()[axis] - corner.dims()[axis]) as f64)
        };
        Self::zip_parts(&[self, corner], |parts| {
            parts[0].dynamic_update_slice(parts[1], &[0, ROWS, COLUMNS].map(start))
        })
    }

    /// What is left without the first rows and as many columns.
    pub(super) fn corner(self, from: usize) -> Result<Self> {
        let [_, rows, columns] = self.shape();
        self.slice_axis(ROWS, from..rows)?.slice_axis(COLUMNS, from..columns)
    }
}

/// Where to cut a size in two: near the middle, and so that most parts have one size.
pub fn split_point(size: usize) -> usize {
    (size / 2).next_multiple_of(PANEL)
}
