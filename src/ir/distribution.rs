//! What a program over several devices has beside its graph, which is the same on all of them.

use serde::{Deserialize, Serialize};

use crate::error::{Error, error};

/// Routes have an entry for each pair of devices, so this bounds their size.
pub const MAX_DEVICES: usize = 256;

/// StableHLO's process grid. Its devices are numbered `replica * partitions + partition`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Grid {
    pub replicas: usize,
    pub partitions: usize,
}

impl Grid {
    pub const ONE_DEVICE: Self = Self { replicas: 1, partitions: 1 };

    pub fn devices(self) -> usize {
        self.replicas.saturating_mul(self.partitions)
    }

    /// The error for a program of this grid, whose host's options give another.
    pub fn conflict(self, given: Self) -> Error {
        let Self { replicas, partitions } = self;
        error!(
            InvalidArgument,
            "the program has {replicas} replicas of {partitions} partitions, but the options say {} of {}",
            given.replicas,
            given.partitions
        )
    }
}

/// How the ports of a signature, which are one device's, make up whole arrays.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Distribution {
    pub grid: Grid,
    pub parameters: Vec<Tiling>,
    pub results: Vec<Tiling>,
}

/// An array cut into equal tiles.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tiling {
    /// The number of tiles along each dimension.
    pub counts: Vec<usize>,
    /// How many partitions hold a tile as terms that have yet to be added up.
    pub terms: usize,
    /// Every partition once, ordered by its tile, then by which copy of that it holds, then by its term.
    pub partitions: Vec<usize>,
}

/// Who gets what in an exchange. Each device offers equal pieces, and makes its result of any device's pieces.
///
/// An all-gather over two devices is `pieces: 1, sources: [[(0, 0), (1, 0)], [(0, 0), (1, 0)]]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Routes {
    /// How many each device offers.
    pub pieces: usize,
    /// For each device, where the pieces of its result come from. All have as many.
    pub sources: Vec<Vec<Piece>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Piece {
    pub device: usize,
    pub index: usize,
}

impl Routes {
    /// The number of pieces in each result.
    pub fn taken(&self) -> usize {
        self.sources.first().map_or(0, Vec::len)
    }

    /// Whether they name only pieces that exist, and fit an operand and a result of these sizes.
    pub fn fit(&self, operand: u64, result: u64) -> bool {
        let exists = |piece: &Piece| piece.device < self.sources.len() && piece.index < self.pieces;
        self.sources.iter().all(|own| own.len() == self.taken() && own.iter().all(exists))
            && operand > 0
            && operand.is_multiple_of(self.pieces as u64)
            && (operand / self.pieces as u64).checked_mul(self.taken() as u64) == Some(result)
    }

    /// The most pieces that one device takes from the others.
    pub fn most_received(&self) -> usize {
        let received =
            |(device, own): (usize, &Vec<Piece>)| own.iter().filter(|piece| piece.device != device).count();
        self.sources.iter().enumerate().map(received).max().unwrap_or(0)
    }
}
