//! Turns a program into a plan. It is a pure function of the program, the target and the [`Feedback`].
//!
//! [`compile`] is the list of passes. docs/architecture.md follows one program through them.

mod audit;
mod barriers;
mod bufferize;
mod bundle;
mod cohorts;
mod emit;
mod expand;
mod fuse;
mod gates;
mod labels;
mod loops;
mod memory;
mod narrow;
mod nest;
mod order;
mod parts;
mod persist;
mod pieces;
mod print;
mod raise;
mod rewrite;
mod schedule;
mod select;
mod simplify;
mod storage;
mod tuning;
mod verify;
mod work;

use std::borrow::Cow;
use std::fmt::Display;

pub use select::Feedback;
pub use tuning::{Trial, for_each_trial};

use crate::error::Result;
use crate::ir::{Graph, Program};
use crate::plan::Plan;
use crate::target::Target;
use verify::Verify;

/// Is shown a pass's name and its result. An error ends the compilation.
pub type Dump<'a> = &'a mut dyn FnMut(&str, &dyn Display) -> Result<()>;

pub fn compile(program: &Program, target: &Target, feedback: &Feedback, dump: Dump<'_>) -> Result<Plan> {
    dump("input", program)?;
    let graph = prepare(program, target, feedback, dump)?;
    let groups = checked("fuse", dump, fuse::fuse(&graph))?;
    let selections = checked("select", dump, select::select(groups, target, feedback))?;
    let block = checked("order", dump, order::order(&selections))?;
    let schedule = checked("bufferize", dump, bufferize::bufferize(&block, &program.signature, target)?)?;
    let schedule = checked("persist", dump, persist::persist(schedule, target, feedback))?;
    let schedule = checked("bundle", dump, bundle::bundle(schedule, target, feedback))?;
    let allocation = checked("memory", dump, memory::allocate(&schedule, target))?;
    checked("emit", dump, emit::emit(allocation, &program.signature, target)?)
}

/// The passes from a graph to a graph.
fn prepare<'g>(
    program: &'g Program,
    target: &Target,
    feedback: &Feedback,
    dump: Dump<'_>,
) -> Result<Cow<'g, Graph>> {
    let graph = checked("raise", dump, raise::raise(narrow::narrow(&program.graph, target)?)?)?;
    let graph = checked("cohorts", dump, cohorts::in_cohorts(graph, target, feedback)?)?;
    let graph = checked("simplify", dump, simplify::simplify(graph)?)?;
    checked("expand", dump, expand::expand(graph, target, feedback)?)
}

/// Dumps what a pass made, and in a debug build verifies it.
fn checked<T: Display + Verify>(pass: &str, dump: Dump<'_>, made: T) -> Result<T> {
    dump(pass, &made)?;
    if cfg!(debug_assertions) {
        made.verify().map_err(|error| error.context(format_args!("after the pass {pass}")))?;
    }
    Ok(made)
}
