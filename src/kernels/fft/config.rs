//! The stages of a pass, and where they keep its lines in shared memory.
//!
//! A padded line of `16x8x8` is 16 blocks that start 65 slots apart, and the next line starts at slot 1,041.

use std::fmt::{self, Display, Formatter};

use crate::index::Index;
use crate::spirv::Value;

const MOST_STAGES: usize = 16;
/// How many points of f32 span the banks of shared memory.
const BANKS: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    /// The radix of each stage, and then zeros.
    radices: [u8; MOST_STAGES],
    /// How many lines a workgroup takes. Without it a thread takes one, and keeps it in registers.
    pub lines: Option<usize>,
    pub layout: Layout,
}

/// How lines lie in shared memory. Neighbouring threads are a stride of the first stage apart, or a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Dense,
    /// Both of those distances are made odd, so that neighbours use different banks.
    Padded,
    /// For a power of two that leaves no room for that: the low bits of a slot are flipped by its high ones.
    Swizzled,
}

impl Config {
    pub fn new(radices: &[usize]) -> Self {
        let radices = std::array::from_fn(|stage| radices.get(stage).map_or(0, |&radix| radix as u8));
        Self { radices, lines: None, layout: Layout::Padded }
    }

    pub fn radices(&self) -> Vec<usize> {
        self.radices.iter().take_while(|&&radix| radix > 0).map(|&radix| radix.into()).collect()
    }

    /// The slots of shared memory from one line to the next.
    pub fn pitch(&self) -> usize {
        (self.radices()[0] * self.stride(0)) | usize::from(self.layout == Layout::Padded)
    }

    /// The slots between the points of one butterfly.
    pub(super) fn stride(&self, stage: usize) -> usize {
        self.radices()[stage + 1..].iter().product::<usize>()
            | usize::from(self.layout == Layout::Padded && stage == 0)
    }

    /// Takes the digits of the first stages from a number. Gives their slot, and what is left of the number.
    pub(super) fn slot<'t>(&self, number: Index<'t>, stages: usize) -> (Index<'t>, Index<'t>) {
        let radices = self.radices().into_iter().take(stages).enumerate();
        radices.fold((number.arena().constant(0), number), |(slot, rest), (stage, radix)| {
            let (rest, digit) = rest.divide(radix);
            (slot + digit * self.stride(stage), rest)
        })
    }

    /// Where a slot is in the array.
    pub(super) fn address<'c>(&self, slot: Value<'c>) -> Value<'c> {
        match self.layout {
            Layout::Swizzled => {
                slot ^ ((slot / self.stride(0) as u32 + slot / self.pitch() as u32 * 4) % BANKS)
            }
            _ => slot,
        }
    }
}

impl Display for Config {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "fft {}", self.radices().iter().map(usize::to_string).collect::<Vec<_>>().join("x"))?;
        let swizzled = if self.layout == Layout::Swizzled { "swizzled " } else { "" };
        self.lines.iter().try_for_each(|lines| write!(f, ", {lines} lines in {swizzled}shared memory"))
    }
}
