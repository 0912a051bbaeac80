//! Fourier transforms of any length, in O(n log n).
//!
//! A length with small factors takes one Stockham stage for each radix, and a stage is one reduction.
//! Any other length becomes a convolution whose length is a power of two (Bluestein's method).

use std::f64::consts::FRAC_PI_2;

use super::Array;
use crate::error::{Result, ensure};
use crate::ir::{Element, MAX_ELEMENTS, Tensor, TensorType, element_count};

const MAX_RADIX: usize = 16;
/// A prime up to this is a stage of its own.
const MAX_PRIME: usize = 61;
/// The most entries in a constant table of roots of unity.
const MAX_TABLE: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FftKind {
    Fft,
    Ifft,
    Rfft,
    Irfft,
}

/// Transforms the last `lengths.len()` axes.
pub fn fft<'b>(input: Array<'b>, kind: FftKind, lengths: &[usize]) -> Result<Array<'b>> {
    check(input, kind, lengths)?;
    let (rank, length) = (input.re.rank(), lengths[lengths.len() - 1]);
    let (mut leading, last) = (rank - lengths.len()..rank - 1, rank - 1);
    let scale = element_count(lengths) as f64;
    // The inverse is the forward transform between two conjugations.
    Ok(match kind {
        FftKind::Fft => leading.try_fold(along(input, last)?, along)?,
        FftKind::Ifft => leading.try_fold(along(input.conj(), last)?, along)?.conj() / scale,
        FftKind::Rfft => leading.try_fold(from_real(input, last)?, along)?,
        FftKind::Irfft => to_real(leading.try_fold(input.conj(), along)?, last, length)? / scale,
    })
}

/// The first half of the transform of a real signal, along its last axis.
fn from_real(signal: Array<'_>, axis: usize) -> Result<Array<'_>> {
    let (dims, length) = (signal.dims(), signal.dims()[axis]);
    if !packs(signal, length) {
        return along(signal, axis)?.slice_axis(axis, 0..half(length));
    }
    let pairs = signal.re.reshape(&[&dims[..axis], &[length / 2, 2]].concat())?;
    let packed = along(Array::new(pairs.take(axis + 1, 0)?, pairs.take(axis + 1, 1)?), axis)?;
    Ok(untangled(packed.join(packed.slice_axis(axis, 0..1)?, axis)?, axis, length)? * 0.5)
}

/// The transform of a spectrum that is given by its first half, and whose transform is real.
fn to_real(spectrum: Array<'_>, axis: usize, length: usize) -> Result<Array<'_>> {
    let (builder, dims) = (spectrum.builder(), spectrum.dims());
    if !packs(spectrum, length) {
        let mirrored = spectrum.slice_axis(axis, length.min(1)..length.div_ceil(2))?.reverse(&[axis])?;
        return Ok(along(spectrum.join(mirrored.conj(), axis)?, axis)?.re.into());
    }
    // The imaginary parts at both ends must not count.
    let at_an_end = (builder.iota(Element::I32, &dims, axis)? % (length / 2) as f64).equal(0.0);
    let packed = untangled(spectrum.replace_where(at_an_end, spectrum.re), axis, length)?;
    let pairs = along(packed.slice_axis(axis, 0..length / 2)?, axis)?.conj();
    Ok(builder.stack(&pairs.parts())?.reshape(&[&dims[..axis], &[length]].concat())?.into())
}

/// Whether a real signal is transformed as half as many complex numbers, each a pair of neighbours.
fn packs(data: Array<'_>, length: usize) -> bool {
    data.re.count() > 0 && length > MAX_RADIX && length.is_multiple_of(2)
}

/// Goes from the transform of the pairs to twice that of the signal, and between their conjugates the
/// other way. Both have `length / 2 + 1` frequencies.
fn untangled(data: Array<'_>, axis: usize, length: usize) -> Result<Array<'_>> {
    let turns = if half(length) <= MAX_TABLE {
        table(data.re, &[half(length)], length, |at| at)?
    } else {
        roots(data.re, data.builder().positions(half(length))?, length)?
    };
    let mirrored = data.reverse(&[axis])?.conj();
    Ok(data + mirrored - ((data - mirrored) * turns).times_i())
}

/// How many frequencies determine a real signal.
fn half(length: usize) -> usize {
    if length == 0 { 0 } else { length / 2 + 1 }
}

fn check(input: Array<'_>, kind: FftKind, lengths: &[usize]) -> Result<()> {
    let mut expected = lengths.to_vec();
    if let (FftKind::Irfft, Some(last)) = (kind, expected.last_mut()) {
        *last = half(*last);
    }
    ensure!(
        (1..=3).contains(&lengths.len())
            && input.dims().ends_with(&expected)
            && input.is_complex() == (kind != FftKind::Rfft)
            && matches!(input.re.element(), Element::F32 | Element::F64),
        InvalidArgument,
        "cannot take the {kind:?} of {} with lengths {lengths:?}",
        input.ty()
    );
    let fits = lengths.iter().all(|&length| length <= MAX_ELEMENTS / 4);
    ensure!(fits, ResourceExhausted, "the lengths {lengths:?} are over the limit of 2^29");
    Ok(())
}

/// The forward transform along one axis.
fn along(input: Array<'_>, axis: usize) -> Result<Array<'_>> {
    let dims = input.dims();
    if input.re.count() == 0 || dims[axis] == 1 {
        return Ok(Array::new(input.re, input.imag()));
    }
    let mut data =
        input.reshape(&[element_count(&dims[..axis]), dims[axis], element_count(&dims[axis + 1..])])?;
    let Some(radices) = radices(dims[axis]) else { return bluestein(data)?.reshape(&dims) };
    let mut done = 1;
    for radix in radices {
        data = stage(data, done, radix)?;
        done *= radix;
    }
    data.reshape(&dims)
}

/// The fewest stages, of about equal radix; `None` if the length has a large prime factor.
fn radices(length: usize) -> Option<Vec<usize>> {
    let (mut primes, mut rest) = (Vec::new(), length);
    for factor in 2..=MAX_PRIME {
        while rest.is_multiple_of(factor) {
            primes.push(factor);
            rest /= factor;
        }
    }
    (1..=primes.len()).filter(|_| rest == 1).find_map(|count| {
        let mut radices = vec![1; count];
        for prime in primes.iter().rev() {
            *radices.iter_mut().min()? *= prime;
        }
        radices.iter().all(|radix| *radix <= MAX_RADIX || primes.contains(radix)).then_some(radices)
    })
}

/// Merges each `radix` interleaved transforms of length `done` into one. Axis 1 of the data runs over
/// frequencies and, within each, over the transforms.
fn stage(data: Array<'_>, done: usize, radix: usize) -> Result<Array<'_>> {
    let (builder, element, outer, order) = (data.builder(), data.re.element(), data.dims()[0], done * radix);
    // [outer, new high digit of the frequency, its low digits, merged transform, the rest]
    let input = data.reshape(&[outer, 1, done, radix, data.re.count() / (outer * order)])?;
    let terms = if order * radix <= MAX_TABLE {
        input * table(data.re, &[radix, done, radix, 1], order, |at| at / radix * (at % radix))?
    } else {
        let [low, merged] = [0, 1].map(|axis| builder.iota(Element::I32, &[done, radix, 1], axis));
        let butterfly = table(data.re, &[radix, 1, radix, 1], radix, |at| at / radix * (at % radix))?;
        (input * roots(data.re, low? * merged?, order)?).map_parts(Tensor::keep)? * butterfly
    };
    let add =
        builder.scalar_function(&[element; 4], |pairs| Ok(vec![pairs[0] + pairs[2], pairs[1] + pairs[3]]))?;
    let sums = builder.reduce(&terms.parts(), &[builder.scalar(element, 0.0); 2], &[3], &add)?;
    Array::new(sums[0], sums[1]).reshape(&data.dims())
}

/// Transforms axis 1 of three, by writing `j k` as `(j^2 + k^2 - (k - j)^2) / 2`.
fn bluestein(data: Array<'_>) -> Result<Array<'_>> {
    let length = data.dims()[1];
    let padded = (2 * length - 1).next_power_of_two();
    let index = data.builder().iota(Element::U64, &[1, length, 1], 1)?;
    let chirp = roots(data.re, (index * index % (2 * length) as f64).convert(Element::I32), 2 * length)?;
    let chirp = chirp.map_parts(Tensor::keep)?;
    let wrapped = chirp.slice_axis(1, 1..length)?.reverse(&[1])?;
    let filter = chirp.pad_to(1, padded - (length - 1))?.join(wrapped, 1)?.conj();
    let spectrum = along((data * chirp).pad_to(1, padded)?, 1)? * along(filter, 1)?;
    Ok(along(spectrum.conj(), 1)?.slice_axis(1, 0..length)?.conj() * chirp / padded as f64)
}

/// `exp(-2 pi i exponent / order)` for exponents below the order, from two short tables.
fn roots<'b>(like: Tensor<'b>, exponents: Tensor<'b>, order: usize) -> Result<Array<'b>> {
    let step = order.isqrt().next_power_of_two();
    let coarse = table(like, &[order.div_ceil(step)], order, |at| at * step)?;
    let fine = table(like, &[step], order, |at| at)?;
    Ok(coarse.map_parts(|part| part.at_positions(exponents >> f64::from(step.ilog2())))?
        * fine.map_parts(|part| part.at_positions(exponents & (step - 1) as f64))?)
}

/// A constant of `exp(-2 pi i exponent(position) / order)`, with the element type of `like`.
fn table<'b>(
    like: Tensor<'b>,
    dims: &[usize],
    order: usize,
    exponent: impl Fn(usize) -> usize,
) -> Result<Array<'b>> {
    let root = |position| {
        // Whole quarter turns are taken out first, which makes them exact.
        let quarters = 4 * (exponent(position) % order);
        let (sin, cos) = ((quarters % order) as f64 / order as f64 * FRAC_PI_2).sin_cos();
        [[cos, -sin], [-sin, -cos], [-cos, sin], [sin, cos]][quarters / order]
    };
    let ty = TensorType::new(like.element(), dims);
    let part = |index: usize| like.builder().table(ty.clone(), (0..ty.count()).map(|at| root(at)[index]));
    Ok(Array::new(part(0)?, part(1)?))
}
