//! One program with its inputs and its known answers, and how a device's results are held to those.

use std::fmt::Write;

use vkpjrt::error::Result;
use vkpjrt::ir::{Element, Float, MemoryKind, TensorType, little_endian};
use vkpjrt::runtime::{Buffer, Client, Device, ExecuteOptions, HostArray, LoadedExecutable};

/// The body of `@main`, written a piece at a time.
#[derive(Default)]
pub struct Case {
    inputs: Vec<(String, Array)>,
    body: String,
    answers: Vec<(String, TensorType, Known)>,
}

/// The stored bits of each element. A complex one has two entries.
#[derive(Clone)]
pub struct Array {
    pub ty: TensorType,
    pub bits: Vec<u64>,
}

pub enum Known {
    Bits(Vec<u64>),
    /// Each within so many units in the last place, with NaN, infinities and signs as they are here.
    Ulps(Vec<f64>, f64),
    /// Each within this distance. Even at a distance of zero, -0 passes for 0.
    Near(Vec<f64>, f64),
}

impl Case {
    /// Makes it the parameter `%name`, and gives its values.
    pub fn input(&mut self, name: &str, array: Array) -> Vec<f64> {
        let values = array.bits.iter().map(|&bits| value(array.ty.element, bits)).collect();
        self.inputs.push((name.into(), array));
        values
    }

    pub fn code(&mut self, lines: impl AsRef<str>) {
        _ = writeln!(self.body, "{}", lines.as_ref());
    }

    /// Makes `%name`, which the code defines, a result.
    pub fn expect(&mut self, name: &str, ty: &TensorType, known: Known) {
        self.answers.push((name.into(), ty.clone(), known));
    }

    /// Defines the result `%name` by one operation.
    pub fn result(&mut self, name: &str, operation: impl AsRef<str>, ty: &TensorType, known: Known) {
        self.code(format!("%{name} = {}", operation.as_ref()));
        self.expect(name, ty, known);
    }

    pub fn compile(&self, client: &Client) -> Result<LoadedExecutable> {
        let parameters: Vec<_> = self.inputs.iter().map(|(name, it)| format!("%{name}: {}", it.ty)).collect();
        let (names, types): (Vec<_>, Vec<_>) =
            self.answers.iter().map(|(name, ty, _)| (format!("%{name}"), ty.to_string())).unzip();
        let [parameters, names, types] = [parameters, names, types].map(|list| list.join(", "));
        let source = format!(
            "func.func @main({parameters}) -> ({types}) {{\n{}return {names} : {types}\n}}",
            self.body
        );
        client.compile(&client.devices()[0], source.into(), &Default::default())
    }

    /// Says what is wrong, one line for each result.
    pub fn run(&self, executable: &LoadedExecutable) -> Result<Vec<String>> {
        let inputs = self.inputs.iter().map(|(_, array)| array.upload(executable.device()));
        let results =
            executable.execute(&inputs.collect::<Result<Vec<_>>>()?, ExecuteOptions::default())?.results;
        let mut faults = Vec::new();
        for ((name, ty, known), result) in self.answers.iter().zip(results) {
            let (bytes, element) = (result.to_vec()?, part(ty.element));
            let found: Vec<_> = bytes.chunks(element.bytes()).map(little_endian).collect();
            faults.extend(known.fault(element, &found).map(|fault| format!("{name}: {fault}")));
        }
        Ok(faults)
    }
}

impl Array {
    pub fn new(element: Element, dims: &[usize], value_at: impl Fn(usize) -> f64) -> Self {
        let ty = TensorType::new(element, dims);
        let count = ty.count() * if part(element) == element { 1 } else { 2 };
        Self { ty, bits: (0..count).map(|at| element.encode(value_at(at))).collect() }
    }

    /// Whole numbers from `-most` to `most`. Their sums and products are exact in any order.
    pub fn whole(element: Element, dims: &[usize], seed: u64, most: u64) -> Self {
        Self::new(element, dims, |at| whole(seed, at, most))
    }

    pub fn upload(&self, device: &Device) -> Result<Buffer> {
        let width = part(self.ty.element).bytes();
        let mut bytes = Vec::with_capacity(width * self.bits.len());
        self.bits.iter().for_each(|bits| bytes.extend_from_slice(&bits.to_le_bytes()[..width]));
        Buffer::from_host(device, MemoryKind::Device, self.ty.clone(), HostArray::dense(&bytes))
    }
}

impl Known {
    fn fault(&self, element: Element, found: &[u64]) -> Option<String> {
        let count = match self {
            Self::Bits(bits) => bits.len(),
            Self::Ulps(values, _) | Self::Near(values, _) => values.len(),
        };
        assert_eq!(count, found.len(), "the case has an answer for each element");
        let is_right = |at: usize| match (self, element) {
            (Self::Bits(bits), _) => found[at] == bits[at],
            (Self::Ulps(exact, most), Element::Float(format)) => ulps(format, found[at], exact[at]) <= *most,
            (Self::Ulps(exact, most) | Self::Near(exact, most), _) => {
                (value(element, found[at]) - exact[at]).abs() <= *most
            }
        };
        let mut wrong = (0..count).filter(|&at| !is_right(at));
        let first = wrong.next()?;
        let (is, should_be) = match self {
            Self::Bits(bits) => (format!("{:#x}", found[first]), format!("{:#x}", bits[first])),
            Self::Ulps(exact, _) | Self::Near(exact, _) => {
                (format!("{:?}", value(element, found[first])), format!("{:?}", exact[first]))
            }
        };
        Some(format!(
            "{} of {count} elements are wrong; element {first} is {is}, not {should_be}",
            1 + wrong.count()
        ))
    }
}

/// Infinite for a wrong NaN, infinity or sign.
fn ulps(format: Float, found: u64, exact: f64) -> f64 {
    let (found, nearest) = (format.decode(found), format.decode(format.encode(exact)));
    if (found.is_nan() && nearest.is_nan()) || found.to_bits() == nearest.to_bits() {
        return 0.0;
    }
    if !found.is_finite() || !nearest.is_finite() || found.is_sign_negative() != nearest.is_sign_negative() {
        return f64::INFINITY;
    }
    let mantissa_bits = format.layout().mantissa_bits;
    let binade = f64::from_bits(exact.to_bits() & (0x7ff << 52)).max(format.decode(1 << mantissa_bits));
    (found - exact).abs() / binade * 2f64.powi(mantissa_bits as i32)
}

fn part(element: Element) -> Element {
    if let Element::Complex(format) = element { Element::Float(format) } else { element }
}

pub fn value(element: Element, bits: u64) -> f64 {
    match element {
        Element::F32 => f32::from_bits(bits as u32).into(),
        Element::Float(format) | Element::Complex(format) => format.decode(bits),
        _ => element.integer(bits) as f64,
    }
}

/// SplitMix64, so that every machine checks the same numbers.
pub fn random(seed: u64, at: usize) -> u64 {
    let mut bits = ((seed << 32) + at as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

pub fn whole(seed: u64, at: usize, most: u64) -> f64 {
    (random(seed, at) % (2 * most + 1)) as f64 - most as f64
}

pub fn uniform(seed: u64, at: usize, [low, high]: [f64; 2]) -> f64 {
    low + (high - low) * (random(seed, at) as f64 / u64::MAX as f64)
}

pub fn tensor(element: Element, dims: &[usize]) -> TensorType {
    TensorType::new(element, dims)
}
