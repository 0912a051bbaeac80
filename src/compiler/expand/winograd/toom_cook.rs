//! The matrices that transform a tile of inputs, a kernel and a tile of results, along one axis.
//!
//! Five points and infinity, with 3 taps, make 4 results from 6 inputs.

/// The points besides infinity. The longer set keeps the transforms' coefficients closer to 1 than whole numbers do.
const POINTS: [&[f64]; 2] = [&[0.0, 1.0, -1.0], &[0.0, 0.625, -0.625, 1.5, -1.5]];

/// Toom and Cook's algorithm for one axis.
#[derive(Clone, Copy)]
pub struct Algorithm {
    points: &'static [f64],
    taps: usize,
}

pub type Matrix = Vec<Vec<f64>>;

impl Algorithm {
    /// Those that have enough points for a kernel of this size.
    pub fn all_for(taps: usize) -> impl Iterator<Item = Self> {
        POINTS.into_iter().filter(move |points| points.len() >= taps).map(move |points| Self { points, taps })
    }

    /// The inputs of a tile, and its points.
    pub fn span(self) -> usize {
        self.points.len() + 1
    }

    /// The results of a tile.
    pub fn tile(self) -> usize {
        self.span() + 1 - self.taps
    }

    /// Each row has the coefficients of the polynomial that is zero at the other points.
    pub fn of_input(self) -> Matrix {
        let times_factor = |polynomial: Vec<f64>, root: f64| {
            let lower = [0.0].into_iter().chain(polynomial.iter().copied());
            lower.zip(&polynomial).map(|(lower, own)| lower - root * own).collect()
        };
        let one: Vec<_> = (0..self.span()).map(|power| f64::from(power == 0)).collect();
        (0..self.span()).map(|point| self.other_points(point).fold(one.clone(), times_factor)).collect()
    }

    /// Each row evaluates the kernel at its point, and divides by that polynomial's value there.
    pub fn of_kernel(self) -> Matrix {
        let row = |point: usize| {
            let distances =
                self.points.get(point).map(|at| self.other_points(point).map(move |other| at - other));
            let scale: f64 = distances.into_iter().flatten().product();
            (0..self.taps).map(|power| self.power(point, power, self.taps) / scale).collect()
        };
        (0..self.span()).map(row).collect()
    }

    pub fn of_result(self) -> Matrix {
        let row =
            |power: usize| (0..self.span()).map(|point| self.power(point, power, self.tile())).collect();
        (0..self.tile()).map(row).collect()
    }

    /// One of `count` powers of a point. At infinity just the highest counts.
    fn power(self, point: usize, power: usize, count: usize) -> f64 {
        self.points.get(point).map_or(f64::from(power + 1 == count), |at| at.powi(power as i32))
    }

    fn other_points(self, point: usize) -> impl Iterator<Item = f64> {
        self.points.iter().enumerate().filter(move |other| other.0 != point).map(|other| *other.1)
    }
}
