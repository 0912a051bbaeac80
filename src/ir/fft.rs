//! The shapes of Fourier transforms: of a whole axis, and of the part of one that a kernel computes.

use super::element_count;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FftKind {
    Fft,
    Ifft,
    Rfft,
    Irfft,
}

impl FftKind {
    /// How many tensors the operand is, and how long its axis; then the same of the result.
    pub fn sides(self, length: usize) -> [(usize, usize); 2] {
        let (real, half) = ((1, length), (2, if length == 0 { 0 } else { length / 2 + 1 }));
        match self {
            Self::Fft | Self::Ifft => [(2, length); 2],
            Self::Rfft => [real, half],
            Self::Irfft => [half, real],
        }
    }
}

/// One pass of Stockham's algorithm along the middle axis of `[_, done * length * rest, inner]`.
///
/// It reads that axis as `[done, length, rest]`, transforms each line of `length`, and writes
/// `[length, done, rest]`. A short axis takes one pass, in which `done` and `rest` are one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FftPass {
    pub done: usize,
    pub length: usize,
    pub rest: usize,
    pub inner: usize,
    /// The operands have only this much of the axis, and zeros follow.
    pub given: usize,
    /// The results have only this much of it.
    pub kept: usize,
    /// What the results are divided by.
    pub divisor: usize,
    pub form: PassForm,
}

/// What a pass that has the whole axis may do besides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PassForm {
    Plain,
    /// The operand is a real signal, twice as long, and the results are the first half of its transform.
    Real,
    /// The transform is multiplied by a filter's, and transformed back with no division.
    Convolution,
}

impl FftPass {
    /// A plain one over a whole axis.
    pub fn whole(length: usize, inner: usize) -> Self {
        Self {
            done: 1,
            length,
            rest: 1,
            inner,
            given: length,
            kept: length,
            divisor: 1,
            form: PassForm::Plain,
        }
    }

    /// How many roots of unity its table starts with.
    pub fn order(self) -> usize {
        if self.form == PassForm::Real { 2 * self.length } else { self.length }
    }

    /// In a convolution, the filter's transform follows the roots.
    pub fn table_length(self) -> usize {
        if self.form == PassForm::Plain { self.length } else { 2 * self.length }
    }

    /// How many lines it transforms, for results of this many elements.
    pub fn lines(self, count: usize) -> usize {
        element_count(&[count / self.kept, self.done, self.rest])
    }

    /// Whether a line's elements are neighbours in the operands, and whether they are in the results.
    pub fn is_contiguous(self) -> [bool; 2] {
        [self.rest * self.inner == 1, self.done * self.rest * self.inner == 1]
    }
}

/// `exp(-2 pi i exponent / order)`. Whole quarter turns are taken out first, which makes them exact.
pub fn root_of_unity(exponent: usize, order: usize) -> [f64; 2] {
    let quarters = 4 * (exponent % order);
    let (sin, cos) = ((quarters % order) as f64 / order as f64 * std::f64::consts::FRAC_PI_2).sin_cos();
    [[cos, -sin], [-sin, -cos], [-cos, sin], [sin, cos]][quarters / order]
}
