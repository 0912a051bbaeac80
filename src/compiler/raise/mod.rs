//! Finds attention, however it was written, and makes it one operation.
//!
//! ```text
//! e = exp(x - max(x)); (e / sum(e)) @ v    becomes    attention(x, v)
//! ```
//!
//! It is matched on symbolic positions, so any reshapes, transposes and broadcasts may stand in between.

mod attention;
mod grouped_heads;
mod mask;
mod path;
mod softmax;

use std::borrow::Cow;

use super::rewrite::rewrite;
use crate::error::Result;
use crate::ir::Graph;

pub fn raise(graph: Cow<'_, Graph>) -> Result<Cow<'_, Graph>> {
    let graph = rewrite(graph, &grouped_heads::ShareOperands)?;
    rewrite(graph, &attention::FindAttention)
}
