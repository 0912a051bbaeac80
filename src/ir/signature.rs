//! What a program takes and gives, as its caller sees it.

use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

use super::{Distribution, Grid, TensorType};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum MemoryKind {
    #[default]
    Device,
    PinnedHost,
    UnpinnedHost,
}

impl MemoryKind {
    pub const ALL: [Self; 3] = [Self::Device, Self::PinnedHost, Self::UnpinnedHost];

    pub fn name(self) -> &'static str {
        match self {
            Self::Device => "device",
            Self::PinnedHost => "pinned_host",
            Self::UnpinnedHost => "unpinned_host",
        }
    }
}

/// A parameter or a result.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Port {
    pub ty: TensorType,
    pub memory: MemoryKind,
}

/// A result that takes over a parameter's memory. Both have the same size in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Donation {
    pub parameter: usize,
    pub result: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    pub parameters: Vec<Port>,
    pub results: Vec<Port>,
    /// No parameter and no result appears twice.
    pub donations: Vec<Donation>,
    /// `None` for a program on one device.
    pub distribution: Option<Distribution>,
}

/// An absent distribution adds nothing, so that one device's programs keep their fingerprints.
impl Hash for Signature {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self { parameters, results, donations, distribution } = self;
        (parameters, results, donations).hash(state);
        distribution.iter().for_each(|it| it.hash(state));
    }
}

impl Signature {
    pub fn grid(&self) -> Grid {
        self.distribution.as_ref().map_or(Grid::ONE_DEVICE, |it| it.grid)
    }

    /// Whether the program can be lowered without its arguments. Its results' sizes may still be unknown.
    pub fn is_static(&self) -> bool {
        self.parameters.iter().all(|port| port.ty.is_static())
    }
}
