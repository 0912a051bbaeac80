//! The cost model: how long things take on a device, and how many registers a thread has.
//!
//! [`Costs::of`] is the one place to calibrate. The rates are rough: the CPU's were measured on lavapipe,
//! and the GPUs' are about two thirds of what their makers publish.

use std::iter::Sum;
use std::ops::{Add, Mul};

use serde::{Deserialize, Serialize};

use crate::ir::Element;

/// An estimate of time on the device, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Cost(pub f64);

/// Devices whose compute units are alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Architecture {
    /// A unit is a core.
    Cpu,
    /// A unit is a compute unit.
    AmdGcn,
    AmdRdna,
    /// A unit is a multiprocessor.
    Nvidia,
    /// Up to Arc A. A unit is 16 execution units, or an Xe core.
    IntelXe,
    /// From Arc B and Lunar Lake on, whose registers are twice as wide.
    IntelXe2,
    /// A unit is a GPU core.
    Apple,
    /// A unit is a shader processor.
    Adreno,
    /// A unit is a shader core.
    Mali,
    OtherGpu,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Costs {
    pub architecture: Architecture,
    /// As the driver reports them, or a guess.
    pub compute_units: u32,
    /// The threads that keep one unit busy.
    pub threads_per_unit: u32,
    /// One unit's f32 operations in a nanosecond, and its share of the memory's bytes in that time.
    pub unit_operations: u32,
    pub unit_bytes: u32,
    /// How many times slower f64 is than f32.
    pub float64_slowdown: u32,
    /// Nanoseconds from the end of one dispatch to the start of one that depends on it.
    pub dispatch: u32,
    /// Nanoseconds for a trip to memory that the next step waits for, as a contended atomic does.
    pub latency: u32,
    /// The most 32-bit registers that one thread can have.
    pub thread_registers: u32,
    /// The registers that the lanes of one subgroup share out.
    pub subgroup_registers: u32,
}

impl Costs {
    pub fn of(architecture: Architecture, compute_units: u32) -> Self {
        use Architecture::*;
        #[rustfmt::skip]
        let [
            threads_per_unit, unit_operations, unit_bytes, float64_slowdown, dispatch, latency,
            thread_registers, subgroup_registers,
        ] = match architecture {
            // A CPU's spills cost less than its driver's loads, so its registers are not counted.
            Cpu =>      [ 16,  40,  5,  2, 55_000,   20, 1024, 1 << 16],
            AmdGcn =>   [512, 110,  5, 16,  4_000,  600,  256, 256 * 64],
            AmdRdna =>  [512, 200,  6, 32,  3_000,  500,  256, 256 * 64],
            Nvidia =>   [512, 300,  9, 64,  3_000,  500,  255, 255 * 32],
            IntelXe =>  [512, 230,  8, 64,  6_000,  700,  128, 128 * 8],
            IntelXe2 => [512, 400, 14, 16,  5_000,  600,  128, 128 * 16],
            Apple =>    [512, 220,  6, 64,  6_000,  600,  128, 128 * 32],
            Adreno =>   [512, 200,  7, 64, 15_000, 1000,   96, 96 * 128],
            Mali =>     [512,  70,  3, 64, 20_000, 1000,   64, 64 * 16],
            OtherGpu => [512,  30,  2, 64, 10_000, 1000,   64, 64 * 128],
        };
        Self {
            architecture,
            compute_units,
            threads_per_unit,
            unit_operations,
            unit_bytes,
            float64_slowdown,
            dispatch,
            latency,
            thread_registers,
            subgroup_registers,
        }
    }

    /// The whole device doing this much arithmetic on this type.
    pub fn operations(&self, count: u64, element: Element) -> Cost {
        let slowdown = match element {
            Element::F64 => self.float64_slowdown,
            // Pairs of words, with carries.
            _ if element.bits() == 64 => 4,
            _ => 1,
        };
        Cost(count as f64 * f64::from(slowdown) / (f64::from(self.unit_operations) * self.units()))
    }

    /// The whole device reading or writing this much memory.
    pub fn bytes(&self, count: u64) -> Cost {
        Cost(count as f64 / (f64::from(self.unit_bytes) * self.units()))
    }

    pub fn dispatch(&self) -> Cost {
        Cost(self.dispatch.into())
    }

    /// How many 4-byte elements the whole device loads in the time that a dispatch takes to start.
    pub fn words_worth_a_dispatch(&self) -> usize {
        (self.dispatch().0 / self.bytes(4).0) as usize
    }

    /// Trips to memory, each of which waits for the last.
    pub fn round_trips(&self, count: u64) -> Cost {
        Cost(self.latency.into()) * count as f64
    }

    /// How many threads it takes to keep the device busy.
    pub fn threads_to_fill(&self) -> usize {
        self.compute_units as usize * self.threads_per_unit as usize
    }

    /// The registers of each thread in a subgroup of this size.
    pub fn registers(&self, subgroup_size: u32) -> usize {
        self.thread_registers.min(self.subgroup_registers / subgroup_size) as usize
    }

    /// Mesa's Intel compiler keeps a variable's register for the whole of a loop. So in `a = f(f(a))`, the
    /// inner `f(a)` takes a second one, and unrolling doubles what accumulators need.
    pub fn allocates_by_intervals(&self) -> bool {
        matches!(self.architecture, Architecture::IntelXe | Architecture::IntelXe2)
    }

    /// The booleans that a thread can hold. NVIDIA has seven registers for them, and a driver takes two.
    pub fn predicate_registers(&self) -> usize {
        if self.architecture == Architecture::Nvidia { 5 } else { usize::MAX }
    }

    /// How many buffers' addresses a kernel can hold throughout. They take uniform registers, of which NVIDIA
    /// has 63. Mali has none for what a kernel loads, so there they take each thread's own.
    pub fn kept_addresses(&self) -> usize {
        if self.architecture == Architecture::Mali { 4 } else { 24 }
    }

    /// On AMD's matrix units a lane holds part of one column of the sums.
    /// On NVIDIA's, the sums lie as the left operand does.
    pub fn holds_sums_by_columns(&self) -> bool {
        self.architecture == Architecture::AmdRdna
    }

    fn units(&self) -> f64 {
        self.compute_units.into()
    }
}

impl Cost {
    /// The time of two things that overlap.
    pub fn max(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }

    pub fn nanoseconds(self) -> u64 {
        self.0.ceil() as u64
    }
}

impl Add for Cost {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Mul<f64> for Cost {
    type Output = Self;
    fn mul(self, times: f64) -> Self {
        Self(self.0 * times)
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Add::add)
    }
}
