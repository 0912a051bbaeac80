//! Random bits from Threefry and Philox, in the same order as XLA's, and the `rng` operation.
//!
//! Both generators are from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).

use std::f64::consts::SQRT_2;

use super::bitwise::multiply_high;
use super::special::erf_inv;
use crate::error::{Result, bail, ensure};
use crate::ir::{Element, Tensor, TensorType, element_count};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    /// Philox, as in XLA's CPU and GPU back ends.
    Default,
    Threefry,
    Philox,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    Uniform,
    Normal,
}

/// Gives the new state and the bits. The state is a key, and then a counter with its low word first.
pub fn rng_bit_generator<'b>(
    algorithm: Algorithm,
    state: Tensor<'b>,
    output: &TensorType,
) -> Result<[Tensor<'b>; 2]> {
    let element = output.element;
    ensure!(element.is_integer() || element.is_float(), InvalidArgument, "cannot fill {output} with bits");
    let fits = state.element() == Element::U64 && matches!(state.dims()[..], [2 | 3]);
    ensure!(fits, InvalidArgument, "the state must be two or three ui64, got {}", state.ty());
    // Checks the size, so that the arithmetic below cannot overflow.
    state.builder().full(element, &output.dims, 0.0)?;

    let mut words = (0..state.count()).map(|index| state.take(0, index)).collect::<Result<Vec<_>>>()?;
    let (key, counter, wide) = (words[0], words[1], element.bits() == 64);
    let (bits, used) = match algorithm {
        Algorithm::Threefry => threefry_bits(key, counter, &output.dims, wide)?,
        // With no word of its own, the counter's high half is the key.
        _ => philox_bits(key, [counter, *words.get(2).unwrap_or(&key)], output.count(), wide)?,
    };
    words[1] = counter + used as f64;
    if let [_, low, high] = &mut words[..] {
        *high = *high + low.lt(counter).convert(Element::U64);
    }
    let bits = bits.reshape(&output.dims)?.convert(Element::Unsigned(element.bits() as u8));
    Ok([state.builder().stack(&words)?, bits.bitcast(element)?])
}

/// A `ui64` key whose numbers have nothing in common with those of `key`, or of another `number`.
pub fn derived_key(key: Tensor<'_>, number: u64) -> Tensor<'_> {
    join(threefry(split(key), split(key.builder().scalar_bits(Element::U64, number))))
}

/// The numbers depend only on `key`, a `ui64`.
pub fn rng<'b>(
    a: Tensor<'b>,
    b: Tensor<'b>,
    dims: &[usize],
    distribution: Distribution,
    key: Tensor<'b>,
) -> Result<Tensor<'b>> {
    let (builder, element) = (a.builder(), a.element());
    let fits = a.ty() == b.ty() && a.rank() == 0;
    ensure!(fits, InvalidArgument, "expected two scalars of one type, got {} and {}", a.ty(), b.ty());
    let state = builder.stack(&[key, key.full_like(0.0)])?;
    let [_, bits] = rng_bit_generator(Algorithm::Threefry, state, &TensorType::new(Element::U64, dims))?;
    if !element.is_float() {
        let (Distribution::Uniform, [a, b]) = (distribution, [a, b].map(|end| end.convert(Element::U64)))
        else {
            bail!(InvalidArgument, "a normal distribution needs floats, got {element}")
        };
        return Ok((a + bits % (b - a)).convert(element));
    }
    let (wide, digits) = a.by_precision((Element::F32, 23), (Element::F64, 52));
    let unit = ((bits >> f64::from(64 - digits)).convert(wide) + 0.5) * 0.5f64.powi(digits);
    let (first, second) = (a.convert(wide), b.convert(wide));
    Ok(match distribution {
        Distribution::Normal => (first + second * SQRT_2 * erf_inv(2.0 * unit - 1.0)).convert(element),
        Distribution::Uniform => {
            // Rounding can reach the end that is left out.
            let value = (first + (second - first) * unit).convert(element);
            value.replace_where(value.ge(b), a)
        }
    })
}

/// Gives 32 or 64 bits for each element, and how many counters that used.
fn threefry_bits<'b>(
    key: Tensor<'b>,
    counter: Tensor<'b>,
    dims: &[usize],
    wide: bool,
) -> Result<(Tensor<'b>, usize)> {
    let builder = key.builder();
    let blocks = |count| Ok(threefry(split(key), split(counter + builder.iota(Element::U64, &[count], 0)?)));
    if wide {
        return blocks(element_count(dims)).map(|words| (join(words), element_count(dims)));
    }
    // A block's two words are neighbours along the first even axis, or else the first longest one.
    let dims = if dims.is_empty() { &[1] } else { dims };
    let longest = dims.iter().position(|size| Some(size) == dims.iter().max());
    let axis = dims.iter().position(|size| size % 2 == 0).or(longest).unwrap_or(0);
    let (outer, pairs, inner) =
        (element_count(&dims[..axis]), dims[axis].div_ceil(2), element_count(&dims[axis + 1..]));
    let [first, second] = blocks(outer * pairs * inner)?.map(|word| word.reshape(&[outer * pairs, 1, inner]));
    let bits = builder.concatenate(&[first?, second?], 1)?.reshape(&[outer, 2 * pairs, inner])?;
    Ok((bits.slice_axis(1, 0..dims[axis])?, outer * pairs * inner))
}

fn philox_bits<'b>(
    key: Tensor<'b>,
    [low, high]: [Tensor<'b>; 2],
    count: usize,
    wide: bool,
) -> Result<(Tensor<'b>, usize)> {
    let (builder, blocks) = (key.builder(), count.div_ceil(if wide { 2 } else { 4 }));
    let lows = low + builder.iota(Element::U64, &[blocks], 0)?;
    let ([a, b], [c, d]) = (split(lows), split(high + lows.lt(low).convert(Element::U64)));
    let [a, b, c, d] = philox(split(key), [a, b, c, d])?;
    let bits = builder.stack(&if wide { vec![join([a, b]), join([c, d])] } else { vec![a, b, c, d] })?;
    Ok((bits.reshape(&[bits.count()])?.slice_axis(0, 0..count)?, blocks))
}

/// Threefry-2x32 with 20 rounds.
fn threefry<'b>(key: [Tensor<'b>; 2], counter: [Tensor<'b>; 2]) -> [Tensor<'b>; 2] {
    const ROTATIONS: [[f64; 4]; 2] = [[13.0, 15.0, 26.0, 6.0], [17.0, 29.0, 16.0, 24.0]];
    let keys = [key[0], key[1], key[0] ^ key[1] ^ f64::from(0x1BD1_1BDA)];
    let (mut x, mut y) = (counter[0] + key[0], counter[1] + key[1]);
    for group in 1..=5 {
        for distance in ROTATIONS[(group - 1) % 2] {
            x = x + y;
            y = ((y << distance) | (y >> (32.0 - distance))) ^ x;
        }
        (x, y) = (x + keys[group % 3], y + (keys[(group + 1) % 3] + group as f64));
    }
    [x, y]
}

/// Philox-4x32 with 10 rounds.
fn philox<'b>(mut key: [Tensor<'b>; 2], mut words: [Tensor<'b>; 4]) -> Result<[Tensor<'b>; 4]> {
    let [first, second] = [0xD251_1F53u32, 0xCD9E_8D57].map(|factor| words[0].full_like(factor.into()));
    for _ in 0..10 {
        let [a, b, c, d] = words;
        words = [
            multiply_high(c, second)? ^ b ^ key[0],
            c * second,
            multiply_high(a, first)? ^ d ^ key[1],
            a * first,
        ];
        key = [key[0] + f64::from(0x9E37_79B9u32), key[1] + f64::from(0xBB67_AE85u32)];
    }
    Ok(words)
}

fn split(word: Tensor<'_>) -> [Tensor<'_>; 2] {
    [word, word >> 32.0].map(|half| half.convert(Element::U32))
}

fn join([low, high]: [Tensor<'_>; 2]) -> Tensor<'_> {
    low.convert(Element::U64) | (high.convert(Element::U64) << 32.0)
}
