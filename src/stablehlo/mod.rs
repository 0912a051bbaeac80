//! StableHLO programs: MLIR bytecode or text in, an [`ir::Program`](crate::ir::Program) out.
//!
//! [`read`] gives the same [`Module`] for either form, and [`lower`] alone knows what its operations
//! mean. Both recurse as deep as the limits allow, so they need a stack of some tens of megabytes.

mod attribute;
mod bytecode;
mod dense;
pub mod expand;
mod foreign;
mod limits;
mod lower;
mod print;
mod quantization;
mod spmd;
mod syntax;
mod text;

use bytes::Bytes;

pub use lower::{Interface, LowerOptions, digest, entries, interface, lower, lower_with};
pub use syntax::Module;

use crate::error::{Result, ensure};
use crate::ir::Literal;

/// The oldest StableHLO version whose bytecode is read.
pub const OLDEST_VERSION: [i64; 3] = [1, 0, 0];
/// The newest StableHLO version whose bytecode is read.
pub const NEWEST_VERSION: [i64; 3] = [1, 24, 0];

pub fn is_bytecode(source: &[u8]) -> bool {
    source.starts_with(bytecode::MAGIC)
}

/// Reads bytecode or text. The constants of bytecode are slices of `source`, not copies.
///
/// `resources` gives the bytes of each `dense_resource<name>` that the text does not hold itself.
pub fn read(source: Bytes, resources: &dyn Fn(&str) -> Option<Literal>) -> Result<Module> {
    ensure!(
        source.len() as u64 <= limits::MAX_SOURCE_BYTES,
        ResourceExhausted,
        "the program's {} bytes are over the limit of {} GiB",
        source.len(),
        limits::MAX_SOURCE_BYTES >> 30
    );
    if is_bytecode(&source) {
        bytecode::read(&source)
    } else {
        text::read(foreign::expect_text(&source)?, resources)
    }
}
