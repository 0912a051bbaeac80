//! A compiled program as plain data: kernels, memory and the steps to run.
//!
//! A run starts after all earlier work on its device, and ends with all its writes visible. In between,
//! steps may overlap unless a [`Step::Barrier`] parts them. Every step that is not a dispatch or a copy
//! acts as a barrier too: before it, after it, and between the trips of a loop.

mod print;
mod verify;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::ir::{Digest, Literal, Packing, Routes, Signature};

/// Every range starts at a multiple of this into its memory, which reaches to the next one past its end.
/// The memory itself is aligned to it too, or to the target's `read_alignment` if it is an argument or a constant.
pub const ALIGNMENT: u64 = 16;

/// A gate is three words, the workgroup counts of an indirect dispatch, and one of padding.
pub const GATE_BYTES: u64 = 16;

/// The most texel buffers that one kernel reads.
pub const MAX_TEXEL_BUFFERS: usize = 12;

/// The most sizes that one kernel takes. With the table's address they fill the 128 bytes that every device has.
pub const MAX_SIZES: usize = 30;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub signature: Signature,
    /// The sizes of the blocks of temporary memory, whose content need not outlive a run.
    pub arenas: Vec<u64>,
    pub gate_bytes: u64,
    pub constants: Vec<Constant>,
    pub kernels: Vec<Kernel>,
    pub steps: Vec<Step>,
    pub work: Work,
}

/// What one run does if it takes every branch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work {
    pub flops: Tally,
    pub dispatches: Tally,
    /// From other devices, by the device that receives most in each exchange.
    pub received_bytes: Tally,
    /// How many loops have a number of trips that is not known before the run.
    pub data_dependent_loops: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// With one trip of each data-dependent loop.
    pub total: u64,
    /// The part of that which is in those trips.
    pub per_trip: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Constant {
    /// Small constants packed together, or a table that the compiler made.
    Packed(bytes::Bytes),
    /// The program's literal with this digest, which is stored apart from the plan. The size is the device's.
    External { digest: Digest, size: u64, packing: Packing },
}

impl Constant {
    pub fn size(&self) -> u64 {
        match self {
            Self::Packed(bytes) => bytes.len() as u64,
            Self::External { size, .. } => *size,
        }
    }

    /// Whether a literal of the source program is an external tensor.
    pub fn is_external(literal: &Literal) -> bool {
        literal.bytes().len() >= 4096 && !literal.is_generated()
    }
}

/// A compute shader with the entry point `main`.
///
/// Its first push constant is the 8-byte device address of a table, itself 16-byte aligned, that holds
/// the 8-byte address of each of the dispatch's bindings. The dispatch's sizes follow. Its workgroups may run
/// in several submissions, so it neither reads their number nor makes one wait for another.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Kernel {
    pub spirv: Vec<u32>,
    /// The bindings that it also reads as `R32G32B32A32_UINT` uniform texel buffers. The position in
    /// this list is the descriptor's binding number in set 0.
    pub texel_bindings: Vec<u32>,
    /// Set when it needs this subgroup size, in full subgroups.
    pub subgroup_size: Option<u32>,
    /// How many [`Dispatch::sizes`] it takes.
    pub size_count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Space {
    /// Never written. A donated argument is not named here: it is its result's first content.
    Argument(u32),
    Result(u32),
    Arena(u32),
    /// Never written.
    Constant(u32),
    /// Temporary memory that indirect dispatches take their workgroup counts from, and that the host can read.
    Gates,
}

/// Bytes of device memory; never empty in a dispatch or a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Range {
    pub space: Space,
    pub offset: u64,
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Binding {
    pub range: Range,
    pub written: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dispatch {
    /// An index into [`Plan::kernels`].
    pub kernel: u32,
    pub bindings: Vec<Binding>,
    pub workgroups: [u32; 3],
    /// Limits, strides and the like, for a kernel that serves many sizes of its program.
    pub sizes: Vec<u32>,
    /// Makes it indirect. An earlier kernel writes `workgroups` to this gate, with a first count of zero to skip it.
    pub gate: Option<Range>,
    /// Its result, its template and configuration, and the user's source line.
    pub label: String,
    /// Arithmetic operations, roughly.
    pub flops: u64,
    /// How long it keeps the device, by the cost model.
    pub nanoseconds: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    Dispatch(Dispatch),
    /// The ranges have one size and do not overlap.
    Copy {
        from: Range,
        to: Range,
    },
    Barrier,
    Repeat {
        count: u64,
        body: Vec<Step>,
    },
    /// Runs `condition`, reads the byte `predicate` back, and unless that is zero runs `body` and starts over.
    While {
        condition: Vec<Step>,
        predicate: Range,
        body: Vec<Step>,
    },
    /// Runs `body` until the gate `running` is closed. Its dispatches are all gated, and from then on closed, so
    /// the host need not look after every trip.
    Batches {
        running: Range,
        body: Vec<Step>,
    },
    /// Reads the `i32` back and runs that branch, or the last one when it is out of range.
    Case {
        index: Range,
        branches: Vec<Vec<Step>>,
    },
    /// Hands the bytes to the host's callback for the channel.
    Send {
        channel: i64,
        data: Range,
    },
    /// Fills the range from the host's callback for the channel.
    Receive {
        channel: i64,
        data: Range,
    },
    /// Offers the pieces of `from` to the grid's devices, and fills `to` with theirs.
    Exchange {
        routes: Arc<Routes>,
        from: Range,
        to: Range,
    },
}

impl Plan {
    /// Every dispatch, with those inside loops and branches, each once.
    pub fn dispatches(&self) -> Vec<&Dispatch> {
        fn of(steps: &[Step]) -> Vec<&Dispatch> {
            let inside = steps.iter().flat_map(|step| match step {
                Step::Dispatch(dispatch) => vec![dispatch],
                _ => step.blocks().into_iter().flat_map(of).collect(),
            });
            inside.collect()
        }
        of(&self.steps)
    }
}

impl Range {
    pub fn overlaps(self, other: Self) -> bool {
        self.space == other.space
            && self.offset < other.offset + other.size
            && other.offset < self.offset + self.size
    }
}

impl Step {
    /// What a dispatch or a copy reads and writes.
    pub fn accesses(&self) -> Option<Vec<Binding>> {
        let read = |range| Binding { range, written: false };
        match self {
            Self::Dispatch(it) => Some(it.bindings.iter().copied().chain(it.gate.map(read)).collect()),
            &Self::Copy { from, to } => Some(vec![read(from), Binding { range: to, written: true }]),
            _ => None,
        }
    }

    /// Whether it is a loop of one kernel, which makes many trips in each dispatch.
    pub fn is_persistent_loop(&self) -> bool {
        matches!(self, Self::While { condition, body, .. } if body.is_empty() && matches!(condition[..], [Self::Dispatch(_)]))
    }

    pub fn blocks_mut(&mut self) -> Vec<&mut Vec<Step>> {
        match self {
            Self::Repeat { body, .. } | Self::Batches { body, .. } => vec![body],
            Self::While { condition, body, .. } => vec![condition, body],
            Self::Case { branches, .. } => branches.iter_mut().collect(),
            _ => Vec::new(),
        }
    }

    /// The lists of steps inside this one.
    pub fn blocks(&self) -> Vec<&[Step]> {
        match self {
            Self::Repeat { body, .. } | Self::Batches { body, .. } => vec![body],
            Self::While { condition, body, .. } => vec![condition, body],
            Self::Case { branches, .. } => branches.iter().map(Vec::as_slice).collect(),
            _ => Vec::new(),
        }
    }
}
