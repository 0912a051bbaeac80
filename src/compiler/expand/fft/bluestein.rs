//! Bluestein's method, for a length with a large prime factor.
//!
//! Writing `j k` as `(j^2 + k^2 - (k - j)^2) / 2` makes the transform a convolution with a chirp, which may be
//! padded to any length. So 1,009 points take a transform of 2,048 and its inverse, in one kernel.

use super::complex::{Complex, LONGEST_TABLE};
use super::{Expander, Transform, times_vector};
use crate::error::Result;
use crate::ir::{Element, FftPass, PassForm, root_of_unity};

/// The padded length is one of these times a power of two.
const ODD_PARTS: [usize; 7] = [1, 3, 5, 9, 15, 25, 27];

impl<'b> Expander<'b, '_> {
    pub(super) fn bluestein(&self, data: Complex<'b>, transform: Transform) -> Result<Complex<'b>> {
        let Transform { length, kept, divisor } = transform;
        let padded = ODD_PARTS.map(|odd| (2 * length - 1).div_ceil(odd).next_power_of_two() * odd);
        let padded = padded.into_iter().fold(usize::MAX, usize::min);
        let divisor = padded.saturating_mul(divisor);
        let chirp = self.chirp(data, length)?;
        let chirped = times_vector(data, chirp)?;
        let convolved = if self.takes_one_pass(data.0[0], padded) {
            let whole = FftPass::whole(padded, data.dims()[2]);
            let pass = FftPass { given: length, kept, divisor, form: PassForm::Convolution, ..whole };
            self.pass(&chirped.0, pass, &constant_filter(length, padded))?
        } else {
            let spectrum = self.transform(chirped, Transform::whole(padded))?.interleaved()?;
            let filtered = times_vector(spectrum, self.filter(chirp, padded)?)?;
            self.inverse(filtered, Transform { length: padded, kept, divisor })?
        };
        times_vector(convolved, chirp.map(|part| part.slice_axis(0, 0..kept))?)
    }

    /// `exp(-pi i k^2 / length)`.
    fn chirp(&self, like: Complex<'b>, length: usize) -> Result<Complex<'b>> {
        if length <= LONGEST_TABLE {
            return like.table((0..length).map(|at| root_of_unity(at * at, 2 * length)));
        }
        let index = self.builder.iota(Element::U64, &[length], 0)?;
        let exponents = (index * index % (2 * length) as f64).convert(Element::I32).keep()?;
        like.roots(exponents, 2 * length)?.interleaved()
    }

    /// The transform of the chirp's conjugate, wrapped round the padded length.
    fn filter(&self, chirp: Complex<'b>, padded: usize) -> Result<Complex<'b>> {
        let length = chirp.dims()[0];
        if padded <= LONGEST_TABLE {
            return chirp.table(constant_filter(length, padded));
        }
        let line = chirp.map(|part| part.reshape(&[1, length, 1]))?;
        let (zero, gap) = (self.builder.scalar(chirp.0[0].element(), 0.0), (padded + 1 - 2 * length) as i64);
        let wrapped =
            line.map(|part| part.slice_axis(1, 1..length)?.reverse(&[1])?.pad_axis(zero, 1, gap, 0))?;
        self.transform(line.join(wrapped)?.conj(), Transform::whole(padded))?.interleaved()
    }
}

fn constant_filter(length: usize, padded: usize) -> Vec<[f64; 2]> {
    let wrapped = (0..padded).map(|at| match at.min(padded - at) {
        distance if distance < length => root_of_unity(distance * distance, 2 * length),
        _ => [0.0; 2],
    });
    let conjugate: Vec<_> = wrapped.map(|[re, im]| [re, -im]).collect();
    on_host(&conjugate, 1, &(0..padded).map(|at| root_of_unity(at, padded)).collect::<Vec<_>>())
}

/// The transform of every `stride`th value, by Cooley and Tukey's recursion. There is a root for each value.
fn on_host(values: &[[f64; 2]], stride: usize, roots: &[[f64; 2]]) -> Vec<[f64; 2]> {
    let length = roots.len() / stride;
    let Some(radix) = (2..=length).find(|&radix| length.is_multiple_of(radix)) else {
        return vec![values[0]];
    };
    let parts: Vec<_> =
        (0..radix).map(|part| on_host(&values[part * stride..], stride * radix, roots)).collect();
    let frequency = |k: usize| {
        parts.iter().enumerate().fold([0.0; 2], |[re, im], (number, part)| {
            let ([a, b], [c, d]) = (part[k % part.len()], roots[number * k % length * stride]);
            [re + (a * c - b * d), im + (a * d + b * c)]
        })
    };
    (0..length).map(frequency).collect()
}
