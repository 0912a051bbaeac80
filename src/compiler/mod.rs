//! Turns a program into a plan.

use std::fmt::Display;

use crate::error::{Result, bail};
use crate::ir::Program;
use crate::plan::Plan;
use crate::target::Target;

pub fn compile(
    program: &Program,
    _target: &Target,
    dump: &mut dyn FnMut(&str, &dyn Display),
) -> Result<Plan> {
    dump("input", program);
    bail!(Unimplemented, "kernels are not built yet")
}
