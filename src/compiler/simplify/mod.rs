//! Spares a program work that it need not do, whatever the target.

mod components;
mod hoist;
mod selected_updates;
mod short_reductions;

use std::borrow::Cow;

use super::rewrite::{Rewrite, rewrite, rewritten};
use crate::error::Result;
use crate::ir::Graph;

/// Each round reaches one level further into nested loops or selects.
const MOST_ROUNDS: usize = 4;

pub fn simplify(graph: Cow<'_, Graph>) -> Result<Cow<'_, Graph>> {
    let graph = in_rounds(graph, &selected_updates::SelectTheWindow)?;
    let graph = in_rounds(graph, &hoist::Hoist)?;
    let graph = rewrite(graph, &components::ByComponents)?;
    rewrite(graph, &short_reductions::Unroll)
}

fn in_rounds<'g>(mut graph: Cow<'g, Graph>, rule: &impl Rewrite) -> Result<Cow<'g, Graph>> {
    for _ in 0..MOST_ROUNDS {
        let Some(simpler) = rewritten(&graph, rule)? else { break };
        graph = Cow::Owned(simpler);
    }
    Ok(graph)
}
