//! A configuration: every choice that goes into one kernel, as plain data.
//!
//! Its text names the kernel in dumps and traces, as in `reduce 1x4, teams of 64, 256 threads`.

use std::fmt::{self, Display, Formatter};

use super::gemm::{Arrangement, Tiling, repack, split_k};
use super::{attention, fft, gemm, linear_algebra, map, reduce, scatter, sort};
use crate::ir::{Graph, TensorType};
use crate::spirv::Dialect;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    pub template: Template,
    pub workgroup_size: usize,
    pub dialect: Dialect,
    /// Whether it takes its sizes at run time, and so serves other sizes of the program too.
    pub sizes_vary: bool,
}

/// A `vector` is how many neighbouring elements a thread takes at once: one, or a quad.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Template {
    Map {
        vector: usize,
    },
    Transpose(map::Blocks),
    Update {
        vector: usize,
    },
    Scatter(scatter::Method),
    MapColumns {
        vector: usize,
    },
    Scan {
        vector: usize,
    },
    Sort(sort::Config),
    Merge,
    Fft(fft::Config),
    Reduce(reduce::Config),
    LinearAlgebra(linear_algebra::Config),
    /// Before a GEMM, for the operand on this side.
    Repack(Arrangement, usize),
    Gemm(gemm::Config),
    /// After a split GEMM.
    SumParts(Arrangement),
    Attention(attention::Config),
    /// After split attention.
    MergeAttention(attention::Config),
}

/// Memory that one of a group's kernels writes for a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scratch {
    /// The copy of the operand on this side.
    Packed(usize),
    /// The totals of each part of a split.
    Parts,
    /// What split attention needs to rescale its parts.
    Statistics,
}

impl Template {
    /// The scratch that the kernel writes. One that writes any does not write the group's outputs.
    pub fn scratch_written(&self, graph: &Graph) -> Vec<(Scratch, TensorType)> {
        let parts = |arrangement| (Scratch::Parts, split_k::parts_type(graph, arrangement));
        match *self {
            Self::Repack(it, side) => vec![(Scratch::Packed(side), repack::packed_type(graph, it, side))],
            Self::Gemm(config) if config.arrangement.split.parts > 1 => vec![parts(config.arrangement)],
            Self::Attention(attention::Config { output, .. }) if output.split.parts > 1 => {
                vec![parts(output), (Scratch::Statistics, attention::statistics_type(graph, output))]
            }
            _ => Vec::new(),
        }
    }

    /// Whether it can take its sizes at run time. Sorts, FFTs and factorisations are built for each size.
    pub fn can_vary_sizes(&self) -> bool {
        !matches!(self, Self::Sort(_) | Self::Merge | Self::Fft(_) | Self::LinearAlgebra(_))
    }

    /// Whether its threads exchange values within subgroups, where it has them.
    pub fn uses_subgroups(&self) -> bool {
        match self {
            Self::Reduce(config) => config.team.size > 1,
            Self::LinearAlgebra(config) => config.crew > 1,
            Self::Gemm(config) => match config.tiling {
                Tiling::Gemv(tile) => tile.team.size > 1,
                Tiling::Shared(_) => false,
                Tiling::Cooperative(_) | Tiling::Subgroup(_) => true,
            },
            Self::Attention(_) => true,
            _ => false,
        }
    }
}

impl Display for Template {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Map { vector } => write!(f, "map x{vector}"),
            Self::Transpose(_) => write!(f, "transpose 4x4"),
            Self::Update { vector } => write!(f, "update x{vector}"),
            Self::Scatter(method) => write!(f, "scatter {method}"),
            Self::MapColumns { vector } => write!(f, "map columns x{vector}"),
            Self::Scan { vector } => write!(f, "scan x{vector}"),
            Self::Sort(config) => config.fmt(f),
            Self::Merge => write!(f, "merge"),
            Self::Fft(config) => config.fmt(f),
            Self::Reduce(config) => config.fmt(f),
            Self::LinearAlgebra(config) => config.fmt(f),
            Self::Repack(_, side) => write!(f, "repack {}", ["left", "right"][*side]),
            Self::Gemm(config) => config.fmt(f),
            Self::SumParts(it) => write!(f, "sum {} parts", it.split.parts),
            Self::Attention(config) => config.fmt(f),
            Self::MergeAttention(it) => write!(f, "merge {} parts of attention", it.output.split.parts),
        }
    }
}

impl Display for Config {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {} threads", self.template, self.workgroup_size)?;
        let subgroup_size = self.dialect.subgroup_size.filter(|_| self.template.uses_subgroups());
        subgroup_size.iter().try_for_each(|size| write!(f, " in subgroups of {size}"))?;
        f.write_str(if self.sizes_vary { ", sizes vary" } else { "" })
    }
}
