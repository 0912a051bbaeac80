//! A Fourier transform becomes passes, each of whose lines fit in a workgroup's shared memory.
//!
//! A length of 1,024 is one pass. A length of 2^20 may be two of 1,024, and the second multiplies by roots of
//! unity as it loads. Here all data is `[outer, axis, inner]`.

mod bluestein;
mod complex;
mod real;

use super::Expander;
use crate::compiler::select::{FftLimits, even_factors};
use crate::error::Result;
use crate::ir::{Element, FftKind, FftPass, Op, Tensor, TensorType, root_of_unity};
use complex::{Complex, LONGEST_TABLE, table};

/// A forward transform of data that zeros fill up to the length.
#[derive(Clone, Copy)]
struct Transform {
    length: usize,
    /// How many frequencies are wanted, and what to divide them by.
    kept: usize,
    divisor: usize,
}

impl Transform {
    fn whole(length: usize) -> Self {
        Self { length, kept: length, divisor: 1 }
    }
}

impl<'b> Expander<'b, '_> {
    pub fn fft(
        &self,
        operands: &[Tensor<'b>],
        kind: FftKind,
        length: usize,
        inner: usize,
    ) -> Result<Vec<Tensor<'b>>> {
        let size = kind.sides(length)[0].1;
        let dims = [operands[0].count() / (size * inner), size, inner];
        let data = Complex([operands[0], operands[operands.len() - 1]]).map(|part| part.reshape(&dims))?;
        let whole = Transform::whole(length);
        Ok(match kind {
            FftKind::Fft => self.transform(data, whole)?.0.into(),
            FftKind::Ifft => self.inverse(data, Transform { divisor: length, ..whole })?.0.into(),
            FftKind::Rfft => self.real_to_complex(data.0[0])?.0.into(),
            FftKind::Irfft => vec![self.complex_to_real(data, length)?],
        })
    }

    fn inverse(&self, data: Complex<'b>, transform: Transform) -> Result<Complex<'b>> {
        Ok(self.transform(data.swapped(), transform)?.swapped())
    }

    fn transform(&self, mut data: Complex<'b>, transform: Transform) -> Result<Complex<'b>> {
        let (Transform { length: total, kept, divisor }, inner) = (transform, data.dims()[2]);
        let Some(lengths) = self.pass_lengths(data.0[0], total) else {
            return self.bluestein(data, transform);
        };
        let mut done = 1;
        for length in lengths {
            let rest = total / (done * length);
            if done > 1 {
                data = self.twiddled(data.interleaved()?, done, length)?;
            }
            let (kept, divisor) = if rest == 1 { (kept, divisor) } else { (total, 1) };
            let pass =
                FftPass { done, rest, given: data.dims()[1], kept, divisor, ..FftPass::whole(length, inner) };
            data = self.pass(&data.0, pass, &[])?;
            done *= length;
        }
        Ok(data)
    }

    /// The length of each pass, for data of this type and shape. `None` if the length has too large a prime
    /// factor.
    fn pass_lengths(&self, like: Tensor<'b>, length: usize) -> Option<Vec<usize>> {
        let limits = FftLimits::of(self.target, like.element());
        let is_one_pass = length <= limits.longest(like.dims()[2] == 1);
        even_factors(
            length,
            if is_one_pass { length } else { limits.longest(false) },
            limits.largest_prime(like.count()),
        )
    }

    fn takes_one_pass(&self, like: Tensor<'b>, length: usize) -> bool {
        self.pass_lengths(like, length).is_some_and(|lengths| lengths.len() == 1)
    }

    /// Only a convolution has a filter.
    fn pass(&self, operands: &[Tensor<'b>], pass: FftPass, filter: &[[f64; 2]]) -> Result<Complex<'b>> {
        let (like, order) = (operands[0], pass.order());
        let roots = (0..order).map(|at| root_of_unity(at, order));
        let table = table(like, roots.chain(filter.iter().copied()))?;
        let ty = TensorType::new(like.element(), &[like.dims()[0], pass.kept, pass.inner]);
        let results = self.builder.node(Op::FftPass(pass), &[operands, &[table]].concat(), vec![ty; 2])?;
        Ok(Complex([results[0], results[1]]))
    }

    /// Times the roots that join `length` transforms of `done` frequencies into one.
    fn twiddled(&self, data: Complex<'b>, done: usize, length: usize) -> Result<Complex<'b>> {
        let (dims, order) = (data.dims(), done * length);
        let split = [dims[0], done, length, dims[1] / order * dims[2]];
        let roots = if order <= LONGEST_TABLE {
            data.table((0..order).map(|at| root_of_unity(at / length * (at % length), order)))?
                .map(|part| part.reshape(&[done, length])?.broadcast(&split, &[1, 2]))?
        } else {
            let [frequency, place] = [1, 2].map(|axis| self.builder.iota(Element::I32, &split, axis));
            data.roots(frequency? * place?, order)?
        };
        (data.map(|part| part.reshape(&split))? * roots).map(|part| part.reshape(&dims))
    }
}

/// Multiplies each line by a vector.
fn times_vector<'b>(data: Complex<'b>, vector: Complex<'b>) -> Result<Complex<'b>> {
    Ok(data * vector.map(|part| part.reshape(&[part.count()])?.broadcast(&data.dims(), &[1]))?)
}
