//! Turns a program into a plan. It is a pure function of the program and the target.
//!
//! 1. [`legalize`] rewrites what no single kernel can do, or do well, on the target.
//! 2. [`fuse`] chooses the values that are stored, and groups the rest into kernels.
//! 3. [`schedule`] gives each stored value a buffer, in place where it can, and orders the work.
//! 4. [`assemble`] generates the kernels, while [`memory`] and [`barriers`] lay out buffers and hazards.

mod assemble;
mod audit;
mod barriers;
mod fuse;
mod legalize;
mod loops;
mod memory;
mod schedule;
mod tuning;

use std::fmt::Display;

pub use tuning::{trial_plans, tunable_shapes};

use crate::error::Result;
use crate::ir::{Graph, Program, Signature};
use crate::plan::Plan;
use crate::target::Target;

/// `dump` is shown the program after each pass that changes it.
pub fn compile(program: &Program, target: &Target, dump: &mut dyn FnMut(&str, &dyn Display)) -> Result<Plan> {
    dump("input", program);
    let graph = legalize::legalize(&program.graph, target)?;
    dump("legalized", &graph);
    plan(&graph, &program.signature, target)
}

fn plan(legal: &Graph, signature: &Signature, target: &Target) -> Result<Plan> {
    assemble::assemble(&schedule::schedule(legal, signature, target)?, signature, target)
}
