//! How large a program may be. Each limit is far above what real programs need, and together they keep
//! time, memory and stack in proportion to the input. docs/safety.md lists them for users.

use super::syntax::Type;
use crate::error::{Result, ensure};

/// Bytes of bytecode or text.
pub const MAX_SOURCE_BYTES: u64 = 64 << 30;
/// Regions, attributes or types inside one another.
pub const MAX_NESTING: usize = 200;
/// Calls and regions inside one another.
pub const MAX_CALL_DEPTH: usize = 400;
/// Dimensions of a tensor.
pub const MAX_RANK: usize = 64;
/// Operations, with the sizes of their attributes and of their values' types, once every call is inlined.
pub const MAX_INLINED_SIZE: usize = 30_000_000;

/// A program may refer to one attribute or type many times, and so may they to each other. What the readers
/// make of it must fit each of these: a number of bytes, plus so many for each byte of the program.
/// The second is for a large program, whose size may be all weights.
const READ_BUDGETS: [(usize, usize); 2] = [(64 << 20, 256), (1 << 30, 8)];
/// About the memory of one operation, attribute or type.
pub const NODE_BYTES: usize = 64;

/// How large so many bytes may become when what they share is written out.
pub fn budget_for(source_bytes: usize) -> usize {
    let [small, large] =
        READ_BUDGETS.map(|(bytes, factor)| source_bytes.saturating_mul(factor).saturating_add(bytes));
    small.min(large)
}

/// Holds a reader to the limits on nesting and expansion.
pub struct Meter {
    depth: usize,
    spent: usize,
    budget: usize,
}

impl Meter {
    pub fn new(source_bytes: usize) -> Self {
        Self { depth: 0, spent: 0, budget: budget_for(source_bytes) }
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
        self.spent = self.spent.saturating_add(bytes);
        ensure!(
            self.spent <= self.budget,
            ResourceExhausted,
            "with shared attributes and types written out, the program is over the limit of {} MiB for its size",
            self.budget >> 20
        );
        Ok(())
    }

    /// Each use of a value prints its type, and may copy it if it is a tuple.
    pub fn use_value(&mut self, ty: &Type) -> Result<()> {
        self.spend(ty.size() * if let Type::Tuple(_) = ty { NODE_BYTES } else { 1 })
    }
}

pub fn check_rank(rank: usize) -> Result<()> {
    ensure!(rank <= MAX_RANK, ResourceExhausted, "a tensor has more dimensions than the limit of {MAX_RANK}");
    Ok(())
}
