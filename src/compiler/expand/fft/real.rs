//! A real signal of even length is transformed as half as many complex numbers, each a pair of neighbours.
//!
//! With `Z` the transform of `x0 + i x1, x2 + i x3, ..`, frequency `k` of the signal comes from `Z[k]` and
//! `Z[-k]`. A kernel that has the whole line does that by itself.

use super::complex::{Complex, LONGEST_TABLE};
use super::{Expander, Transform, times_vector};
use crate::error::Result;
use crate::ir::{Element, FftPass, PassForm, Tensor, root_of_unity};

/// Up to this length, one thread's butterfly costs less than untangling the pairs.
const LONGEST_UNPACKED: usize = 16;

impl<'b> Expander<'b, '_> {
    pub(super) fn real_to_complex(&self, signal: Tensor<'b>) -> Result<Complex<'b>> {
        let dims = signal.dims();
        let (length, half, inner) = (dims[1], dims[1] / 2, dims[2]);
        if !packs(length) {
            return self.transform(Complex::real(signal), Transform { length, kept: half + 1, divisor: 1 });
        }
        if self.takes_one_pass(signal, half) {
            let whole = FftPass::whole(half, inner);
            let pass = FftPass { given: length, kept: half + 1, divisor: 2, form: PassForm::Real, ..whole };
            return self.pass(&[signal], pass, &[]);
        }
        let pairs = Complex::from_pairs(signal.reshape(&[dims[0], half, 2, inner])?, 2)?;
        let packed =
            self.transform(pairs, Transform { divisor: 2, ..Transform::whole(half) })?.interleaved()?;
        let own = packed.join(packed.map(|part| part.slice_axis(1, 0..1))?)?;
        let mirrored = own.map(|part| part.reverse(&[1]))?.conj();
        Ok(own + mirrored - self.turned(own - mirrored, length)?.times_i())
    }

    pub(super) fn complex_to_real(&self, spectrum: Complex<'b>, length: usize) -> Result<Tensor<'b>> {
        let (spectrum, half) = (spectrum.interleaved()?, length / 2);
        let mirror = |end: usize| spectrum.map(|part| part.slice_axis(1, 1..end)?.reverse(&[1]));
        if !packs(length) {
            let whole = spectrum.join(mirror(length.div_ceil(2))?.conj())?;
            return Ok(self.inverse(whole, Transform { divisor: length, ..Transform::whole(length) })?.0[0]);
        }
        let own = spectrum.map(|part| part.slice_axis(1, 0..half))?;
        // The imaginary parts at both ends must not count.
        let is_first = self.builder.iota(Element::I32, &own.dims(), 1)?.equal(0.0);
        let [own, mirrored] = [own.conj(), mirror(half + 1)?]
            .map(|Complex([re, im])| Complex([re, im.replace_where(is_first, 0.0)]));
        let packed = (own + mirrored - self.turned(own - mirrored, length)?.times_i()).conj();
        let pairs = self.inverse(packed, Transform { divisor: length, ..Transform::whole(half) })?;
        let dims = pairs.dims();
        match dims[2] {
            1 => self.builder.stack(&pairs.0),
            inner => self.builder.concatenate(&pairs.map(|it| it.reshape(&[dims[0], half, 1, inner]))?.0, 2),
        }
    }

    /// Frequency `k` times `exp(-2 pi i k / length)`.
    fn turned(&self, data: Complex<'b>, length: usize) -> Result<Complex<'b>> {
        match data.dims()[1] {
            count @ ..=LONGEST_TABLE => {
                times_vector(data, data.table((0..count).map(|at| root_of_unity(at, length)))?)
            }
            _ => Ok(data * data.roots(self.builder.iota(Element::I32, &data.dims(), 1)?, length)?),
        }
    }
}

fn packs(length: usize) -> bool {
    length > LONGEST_UNPACKED && length.is_multiple_of(2)
}
