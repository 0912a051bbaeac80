//! A configuration: every choice that goes into one kernel, as plain data.
//!
//! Its text names the kernel in dumps and traces, as in `reduce x4, teams of 32, 256 threads`.

use std::fmt::{self, Display, Formatter};

use super::{attention, gemm, map, reduce, scatter};
use crate::spirv::Dialect;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    pub template: Template,
    pub workgroup_size: usize,
    pub dialect: Dialect,
}

/// A `vector` is how many neighbouring elements a thread takes at once: one, or a quad.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Template {
    Map { vector: usize },
    Transpose(map::Blocks),
    Update { vector: usize },
    Scatter(scatter::Method),
    Scan { vector: usize },
    Merge,
    Reduce(reduce::Config),
    Gemm(gemm::Config),
    Attention(attention::Config),
}

impl Display for Config {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.template {
            Template::Map { vector } => write!(f, "map x{vector}"),
            Template::Transpose(_) => write!(f, "transpose 4x4"),
            Template::Update { vector } => write!(f, "update x{vector}"),
            Template::Scatter(method) => write!(f, "scatter {method}"),
            Template::Scan { vector } => write!(f, "scan x{vector}"),
            Template::Merge => write!(f, "merge"),
            Template::Reduce(config) => config.fmt(f),
            Template::Gemm(config) => config.fmt(f),
            Template::Attention(config) => config.fmt(f),
        }?;
        write!(f, ", {} threads", self.workgroup_size)?;
        self.dialect.subgroup_size.iter().try_for_each(|size| write!(f, " in subgroups of {size}"))
    }
}
