//! Bluestein's method, for a length with a large prime factor.
//!
//! Writing `j k` as `(j^2 + k^2 - (k - j)^2) / 2` makes the transform a convolution with a chirp, which may be
//! padded to any length. So 1,009 points take two transforms of 2,048, and all the products fuse into those.

use super::complex::{Complex, LONGEST_TABLE};
use super::{Expander, Transform, times_vector};
use crate::error::Result;
use crate::ir::{Element, root_of_unity};

/// The padded length is one of these times a power of two.
const ODD_PARTS: [usize; 4] = [1, 3, 5, 9];

impl<'b> Expander<'b, '_> {
    pub(super) fn bluestein(&self, data: Complex<'b>, transform: Transform) -> Result<Complex<'b>> {
        let Transform { length, kept, divisor } = transform;
        let padded = ODD_PARTS.map(|odd| (2 * length - 1).div_ceil(odd).next_power_of_two() * odd);
        let padded = padded.into_iter().fold(usize::MAX, usize::min);
        let [chirp, filter] = match padded {
            ..=LONGEST_TABLE => constant_chirp(data, length, padded)?,
            _ => self.computed_chirp(data, length, padded)?,
        };
        let spectrum = self.transform(times_vector(data, chirp)?, Transform::whole(padded))?.interleaved()?;
        let back = Transform { length: padded, kept, divisor: padded.saturating_mul(divisor) };
        let convolved = self.inverse(times_vector(spectrum, filter)?, back)?;
        times_vector(convolved, chirp.map(|part| part.slice_axis(0, 0..kept))?)
    }

    /// As [`constant_chirp`], on the device.
    fn computed_chirp(&self, like: Complex<'b>, length: usize, padded: usize) -> Result<[Complex<'b>; 2]> {
        let index = self.builder.iota(Element::U64, &[length], 0)?;
        let exponents = (index * index % (2 * length) as f64).convert(Element::I32).keep()?;
        let chirp = like.roots(exponents, 2 * length)?.interleaved()?;
        let line = chirp.map(|part| part.reshape(&[1, length, 1]))?;
        let (zero, gap) = (self.builder.scalar(like.0[0].element(), 0.0), (padded + 1 - 2 * length) as i64);
        let wrapped =
            line.map(|part| part.slice_axis(1, 1..length)?.reverse(&[1])?.pad_axis(zero, 1, gap, 0))?;
        Ok([chirp, self.transform(line.join(wrapped)?.conj(), Transform::whole(padded))?.interleaved()?])
    }
}

/// The chirp, and the transform of its conjugate wrapped round the padded length.
fn constant_chirp(like: Complex<'_>, length: usize, padded: usize) -> Result<[Complex<'_>; 2]> {
    let chirp = |at: usize| root_of_unity(at * at, 2 * length);
    let wrapped = (0..padded).map(|at| match at.min(padded - at) {
        distance if distance < length => chirp(distance),
        _ => [0.0; 2],
    });
    let conjugate: Vec<_> = wrapped.map(|[re, im]| [re, -im]).collect();
    let roots: Vec<_> = (0..padded).map(|at| root_of_unity(at, padded)).collect();
    Ok([like.table((0..length).map(chirp))?, like.table(on_host(&conjugate, 1, &roots).into_iter())?])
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
