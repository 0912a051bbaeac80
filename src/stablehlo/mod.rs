//! StableHLO programs: MLIR bytecode or text in, [`ir::Program`](crate::ir::Program) out.

pub mod expand;

use bytes::Bytes;

use crate::error::{Result, bail};
use crate::ir::Literal;

/// The oldest StableHLO version whose bytecode is read.
pub const OLDEST_VERSION: [i64; 3] = [1, 0, 0];
/// The newest StableHLO version whose bytecode is read.
pub const NEWEST_VERSION: [i64; 3] = [1, 24, 0];

pub struct Module {}

/// Reads bytecode or text. `resources` gives the bytes of each `dense_resource<name>` constant.
pub fn read(_source: Bytes, _resources: &dyn Fn(&str) -> Option<Literal>) -> Result<Module> {
    bail!(Unimplemented, "the StableHLO readers are not built yet")
}

impl Module {
    pub fn print(&self, _external: &mut dyn FnMut(&Literal) -> Option<String>) -> String {
        String::new()
    }
}
