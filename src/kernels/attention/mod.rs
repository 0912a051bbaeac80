//! Flash attention: `softmax(f(Q K)) V` in one kernel, which never stores the scores.
//!
//! Some queries go through the keys together, a tile of keys at a time, with an online softmax. Three
//! tilings share one [`Attention`], which computes the logits and finishes the results. Where there are too
//! few queries to fill the device, the keys are split, and [`merge_parts`] follows.
//!
//! A tile in which the mask hides every key is skipped, and its keys and values are never read. That is half
//! of a causal prompt's work, and all the empty part of a cache.

pub mod cooperative;
mod finish;
mod logits;
mod merge;
mod online;
pub mod shared_tile;
pub mod subgroup_tile;
mod vote;

use std::fmt::{self, Display, Formatter};

pub(super) use merge::merge_parts;

use super::emitter::Emitter;
use super::gemm::Arrangement;
use crate::ir::{Element, Graph, TensorType};
use logits::Attention;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    /// The softmax times the values. A part of its split is whole tiles of keys.
    pub output: Arrangement,
    pub scores: Option<Arrangement>,
    pub tiling: Tiling,
    /// Whether it skips the tiles that the mask hides.
    pub skips: bool,
    pub epilogue_quads: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tiling {
    Shared(shared_tile::Tile),
    Cooperative(cooperative::Tile),
    Subgroup(subgroup_tile::Tile),
}

impl Tiling {
    /// The queries and output columns that go through the keys together. Wider values take several tiles.
    pub fn output_tile(self) -> [usize; 2] {
        match self {
            Self::Shared(tile) => tile.output_tile(),
            Self::Cooperative(tile) => tile.output_tile(),
            Self::Subgroup(tile) => tile.output_tile(),
        }
    }

    /// How many keys those queries take in one turn.
    pub fn keys(self) -> usize {
        match self {
            Self::Shared(tile) => tile.scores.lines[1],
            Self::Cooperative(tile) => tile.keys,
            Self::Subgroup(tile) => tile.keys_of_team(),
        }
    }
}

/// For each part and query, the largest logit and the sum of the weights.
pub fn statistics_type(graph: &Graph, output: Arrangement) -> TensorType {
    let shape = output.split.of(output.product.shape(graph));
    TensorType::new(Element::F32, &[shape.batch, shape.rows, 2])
}

pub(super) fn emit(emitter: &Emitter<'_, '_>, config: &Config) {
    let attention = &Attention::new(emitter, config);
    match config.tiling {
        Tiling::Shared(tile) => shared_tile::emit(attention, tile),
        Tiling::Cooperative(tile) => cooperative::emit(attention, tile),
        Tiling::Subgroup(tile) => subgroup_tile::emit(attention, tile),
    }
}

impl Display for Tiling {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shared(tile) => write!(f, "flash-attention shared-tile {}", tile.scores),
            Self::Cooperative(tile) => write!(f, "flash-attention cooperative {tile}"),
            Self::Subgroup(tile) => write!(f, "flash-attention subgroup-tile {tile}"),
        }?;
        write!(f, ", {} columns", self.output_tile()[1])
    }
}

impl Display for Config {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.tiling, if self.skips { ", skips hidden keys" } else { "" })?;
        match self.output.split.parts {
            1 => Ok(()),
            parts => write!(f, ", keys split {parts}"),
        }
    }
}
