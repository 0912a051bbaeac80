//! The routines of linear algebra that are each one kernel, for a batch of small matrices or of panels.
//!
//! A complex operand or result is two tensors, the real part first. A factored matrix comes out transposed,
//! so that threads which take neighbouring rows use neighbouring memory. The LU of eight real 4 by 3 matrices is
//!
//! ```text
//! (8x4x3xf32) -> (8x3x4xf32, 8x3xi32, 8x4xi32)
//! ```

use super::{Element, TensorType};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LinearAlgebra {
    pub routine: Routine,
    pub batch: usize,
    pub rows: usize,
    pub columns: usize,
    pub is_complex: bool,
}

/// A panel has one more operand: the row in which its diagonal begins. The rows above that are left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Routine {
    /// Reads the lower triangle. A pivot that is not positive gives NaN from there on.
    Cholesky,
    /// Gives both factors, the row that each step exchanged, and the rows' final order.
    Lu { is_panel: bool },
    /// Gives `R` with the reflectors below it, and their taus.
    Qr { is_panel: bool },
    /// As `Qr`, taking the longest column that is left at each step. Gives the columns' order too.
    PivotedQr,
    /// `(lower triangles, right-hand sides)`. The rows and columns are the latter's, and the result's.
    Solve { unit_diagonal: bool },
    /// Takes whole Hermitian matrices. Gives the diagonal with the reflectors below it, and four vectors: the
    /// taus, the subdiagonal, and two of workspace.
    Tridiagonal,
    /// `(rows, what counts as negligible)`. Gives the rotated rows, not transposed, and an `i32` that is one if
    /// its last sweep found work to do.
    Jacobi(Jacobi),
    /// `(rising poles, positive weights)`, each a column. For each root of `1 + sum(weight / (pole - x))` it
    /// gives the number of the nearest pole, and the distance from that. See [`pole_spacing`].
    Secular,
}

/// Rotations of pairs of rows. Each row is a vector `w`, and then as much of a vector `v` as there is room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Jacobi {
    /// The length of `w`.
    pub length: usize,
    /// Whether each `w` is to become orthogonal to the other rows' `v`, rather than to their `w`.
    pub is_two_sided: bool,
    pub sweeps: Sweeps,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sweeps {
    UntilSettled,
    One,
    /// One that pairs each row of the first half with each of the second.
    AcrossHalves,
}

/// About ten are enough for most matrices.
pub const MOST_SWEEPS: usize = 60;

/// Pole `i` of a secular equation counts as lying `i` times this further on, so that no two coincide.
pub fn pole_spacing(element: Element, poles: usize) -> f64 {
    epsilon(element) / (4 * poles) as f64
}

/// The machine epsilon of f32 or f64.
pub fn epsilon(element: Element) -> f64 {
    if element == Element::F64 { f64::EPSILON } else { f32::EPSILON.into() }
}

impl LinearAlgebra {
    /// How many tensors hold one matrix: two if it is complex.
    pub fn parts(self) -> usize {
        1 + usize::from(self.is_complex)
    }

    pub fn diagonal(self) -> usize {
        self.rows.min(self.columns)
    }

    pub fn is_panel(self) -> bool {
        matches!(self.routine, Routine::Lu { is_panel: true } | Routine::Qr { is_panel: true })
    }

    pub fn has_valid_shape(self) -> bool {
        let Self { batch, rows, columns, .. } = self;
        let suits = match self.routine {
            Routine::Cholesky | Routine::Tridiagonal => rows == columns,
            Routine::Lu { .. } | Routine::Qr { .. } | Routine::PivotedQr | Routine::Solve { .. } => true,
            Routine::Jacobi(it) => {
                (1..=columns / (1 + usize::from(it.is_two_sided))).contains(&it.length)
                    && (it.sweeps != Sweeps::AcrossHalves || rows.is_multiple_of(2))
            }
            Routine::Secular => columns == 1 && !self.is_complex,
        };
        suits && ![batch, rows, columns].contains(&0)
    }

    pub fn operand_types(self, element: Element) -> Vec<TensorType> {
        let matrices = self.numbers(element, &[self.rows, self.columns]);
        let others = match self.routine {
            Routine::Solve { .. } => return [self.numbers(element, &[self.rows; 2]), matrices].concat(),
            Routine::Secular => matrices.clone(),
            Routine::Jacobi(_) => vec![TensorType::new(element, &[self.batch, 1, 1])],
            _ => Vec::from_iter(self.is_panel().then(|| TensorType::new(Element::I32, &[]))),
        };
        [matrices, others].concat()
    }

    pub fn result_types(self, element: Element) -> Vec<TensorType> {
        let Self { batch, rows, columns, .. } = self;
        let numbers = |dims: &[usize]| self.numbers(element, dims);
        let integers = |count| vec![TensorType::new(Element::I32, &[batch, count, 1])];
        let transposed = numbers(&[columns, rows]);
        match self.routine {
            Routine::Cholesky => transposed,
            Routine::Lu { .. } => [transposed, integers(self.diagonal()), integers(rows)].concat(),
            Routine::Qr { .. } => [transposed, numbers(&[self.diagonal(), 1])].concat(),
            Routine::PivotedQr => [transposed, numbers(&[self.diagonal(), 1]), integers(columns)].concat(),
            Routine::Solve { .. } => numbers(&[rows, columns]),
            Routine::Tridiagonal => [transposed, numbers(&[4, rows])].concat(),
            Routine::Jacobi(_) => [numbers(&[rows, columns]), integers(1)].concat(),
            Routine::Secular => [numbers(&[rows, 1]), integers(rows)].concat(),
        }
    }

    /// The parts of the work that do not depend on each other: matrices, right-hand sides or roots.
    pub fn jobs(self) -> usize {
        match self.routine {
            Routine::Solve { .. } => self.batch * self.columns,
            Routine::Secular => self.batch * self.rows,
            _ => self.batch,
        }
    }

    /// Roughly how many multiplications one job takes.
    pub fn multiplications(self) -> usize {
        let (rows, volume) = (self.rows, self.rows * self.columns * self.diagonal());
        let real = match self.routine {
            Routine::Cholesky => volume / 6,
            Routine::Lu { .. } => volume / 2,
            Routine::Qr { .. } | Routine::Tridiagonal => volume,
            Routine::PivotedQr => 2 * volume,
            Routine::Solve { .. } => rows * rows / 2,
            Routine::Jacobi(it) => 3 * rows * rows * self.columns * it.usual_sweeps(),
            Routine::Secular => 128 * rows,
        };
        (real + rows) * self.parts() * self.parts()
    }

    /// How many steps of one job wait for the one before.
    pub fn dependent_steps(self) -> usize {
        match self.routine {
            Routine::Solve { .. } => self.rows.div_ceil(8),
            Routine::Jacobi(it) => self.rows * it.usual_sweeps(),
            Routine::Secular => 32,
            _ => self.diagonal(),
        }
    }

    fn numbers(self, element: Element, dims: &[usize]) -> Vec<TensorType> {
        vec![TensorType::new(element, &[&[self.batch], dims].concat()); self.parts()]
    }
}

impl Jacobi {
    /// How far from orthogonal a settled pair may be, in rounding errors.
    pub fn tolerance(self) -> f64 {
        (self.length as f64).sqrt().max(4.0)
    }

    fn usual_sweeps(self) -> usize {
        if self.sweeps == Sweeps::UntilSettled { 8 } else { 1 }
    }
}

impl Routine {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cholesky => "cholesky",
            Self::Lu { .. } => "lu",
            Self::Qr { .. } => "qr",
            Self::PivotedQr => "pivoted-qr",
            Self::Solve { .. } => "triangular-solve",
            Self::Tridiagonal => "tridiagonal",
            Self::Jacobi(_) => "jacobi",
            Self::Secular => "secular",
        }
    }
}
