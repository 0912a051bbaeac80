//! How large a program may be. Each limit is far above what real programs need, and together they keep
//! time, memory and stack in proportion to the input. docs/safety.md lists them for users.

use crate::error::{Result, ensure};

/// Bytes of bytecode or text.
pub const MAX_SOURCE_BYTES: u64 = 64 << 30;
/// Regions, attributes or types inside one another.
pub const MAX_NESTING: usize = 200;
/// Calls and regions inside one another.
pub const MAX_CALL_DEPTH: usize = 400;
/// Dimensions of a tensor.
pub const MAX_RANK: usize = 64;
/// Operations, with their operands, attributes and the dimensions of their results, once every call is inlined.
pub const MAX_INLINED_SIZE: usize = 30_000_000;

/// A program may refer to one attribute or type many times, and so may they to each other. Written
/// out in full they may take this many bytes, plus `EXPANSION_FACTOR` for each byte of the program.
const EXPANSION_ALLOWANCE: usize = 16 << 20;
const EXPANSION_FACTOR: usize = 256;
/// What one level of nesting counts for, in those bytes.
const NODE_BYTES: usize = 16;

/// Holds a reader to the limits on nesting and expansion.
pub struct Meter {
    depth: usize,
    remaining: usize,
}

impl Meter {
    pub fn new(source_bytes: usize) -> Self {
        let remaining = source_bytes.saturating_mul(EXPANSION_FACTOR).saturating_add(EXPANSION_ALLOWANCE);
        Self { depth: 0, remaining }
    }

    pub fn enter(&mut self) -> Result<()> {
        ensure!(
            self.depth < MAX_NESTING,
            ResourceExhausted,
            "regions, attributes or types nest deeper than the limit of {MAX_NESTING}"
        );
        self.depth += 1;
        self.spend(NODE_BYTES)
    }

    pub fn leave(&mut self) {
        self.depth -= 1;
    }

    pub fn spend(&mut self, bytes: usize) -> Result<()> {
        ensure!(
            bytes <= self.remaining,
            ResourceExhausted,
            "shared attributes and types expand beyond the limit of {EXPANSION_FACTOR} times the program's size"
        );
        self.remaining -= bytes;
        Ok(())
    }
}

pub fn check_rank(rank: usize) -> Result<()> {
    ensure!(rank <= MAX_RANK, ResourceExhausted, "a tensor has more dimensions than the limit of {MAX_RANK}");
    Ok(())
}
