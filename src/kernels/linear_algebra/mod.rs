//! Factorisations and solves within one kernel: a thread for each small matrix, a workgroup for each larger one.
//!
//! Each routine is written once, for a [`crew`] and a [`matrix`]. Dividing a column by its pivot is
//!
//! ```text
//! crew.share(below, |row| matrix.set(row, column, matrix.get(row, column) / pivot)); crew.barrier()
//! ```
//!
//! For a 4 by 4 matrix in one thread's registers that is three divisions. For a panel of 500 rows it is a
//! loop that a workgroup shares out, and a barrier.

mod cholesky;
mod crew;
mod householder;
mod jacobi;
mod lu;
mod matrix;
mod number;
mod pivot;
mod qr;
mod secular;
mod solve;
mod tridiagonal;

use std::fmt::{self, Display, Formatter};

pub use matrix::shared_pitch;
pub use qr::COLUMNS_PER_TEAM;

use super::emitter::Emitter;
use super::teams::Team;
use crate::ir::Op;
use crate::ir::linear_algebra::Routine;
use crew::Crew;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    pub routine: Routine,
    /// The threads of one job: one, or else the whole workgroup.
    pub crew: usize,
    /// Those of them that share a few columns of a QR, or a pair of rows to rotate.
    pub team: usize,
    pub storage: Storage,
    /// The rows and columns of a solve's result that a job holds at once.
    pub tile: [usize; 2],
}

/// Where a matrix is while it is worked on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// Of a lone thread, with every loop unrolled.
    Registers,
    Shared,
    /// The result's own.
    Buffer,
}

impl Config {
    /// The same for a persistent kernel, whose shared memory is its own.
    pub fn in_workgroup_of(self, threads: usize) -> Self {
        let storage = if self.storage == Storage::Shared { Storage::Buffer } else { self.storage };
        let crew = if self.crew == 1 { 1 } else { threads };
        Self { crew, team: (self.team * crew / self.crew).max(1), storage, ..self }
    }
}

impl Display for Config {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let place = match self.storage {
            Storage::Registers => "registers",
            Storage::Shared => "shared memory",
            Storage::Buffer => "place",
        };
        let each = if self.crew == 1 { "thread" } else { "workgroup" };
        write!(f, "{} in {place}, a {each} each", self.routine.name())
    }
}

pub(super) fn emit(emitter: &Emitter<'_, '_>, config: Config) {
    let node = emitter.group.root_node();
    let Op::LinearAlgebra(problem) = node.op else { unreachable!("{node} is not linear algebra") };
    emitter.teams(problem.jobs() / config.tile[1], Team { size: config.crew, adjacent: true }, |member| {
        let crew = &Crew::new(emitter, member, config, problem);
        match problem.routine {
            Routine::Cholesky => cholesky::factor(crew),
            Routine::Lu { .. } => lu::factor(crew),
            Routine::Qr { .. } | Routine::PivotedQr => qr::factor(crew),
            Routine::Solve { unit_diagonal } => solve::substitute(crew, unit_diagonal),
            Routine::Tridiagonal => tridiagonal::reduce(crew),
            Routine::Jacobi(jacobi) => jacobi::rotate(crew, jacobi),
            Routine::Secular => secular::find_root(crew),
        }
    });
}
