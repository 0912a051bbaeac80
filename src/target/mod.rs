//! A device as plain data. The compiler knows nothing else about it.
//!
//! [`Capabilities`] say what is legal, [`Quirks`] what its driver gets wrong, and [`Costs`] what is fast.

mod capabilities;
mod costs;
mod profiles;
mod quirks;

use serde::{Deserialize, Serialize};

pub use capabilities::{Capabilities, MatrixUnit};
pub use costs::{Architecture, Cost, Costs};
pub use profiles::Profile;
pub use quirks::Quirks;

use crate::ir::Element;

/// Which kernel shapes to choose from. Each is right on every device and fast on one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Family {
    /// Shared-memory tiles, cooperative matrices and wide workgroups.
    Gpu,
    /// For drivers that run on the CPU: no barriers, subgroup shuffles and texel-buffer loads.
    Cpu,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Target {
    pub family: Family,
    pub capabilities: Capabilities,
    pub quirks: Quirks,
    pub costs: Costs,
    /// What an f32 product may round its operands to for the matrix units, unless its program says otherwise.
    pub f32_products: Element,
    /// Programs were lowered with `f32` in place of `f64`, which the device lacks.
    pub f64_as_f32: bool,
}

impl Target {
    /// How many indirect dispatches of no workgroups take as long as a read-back. Binding texel buffers is slow.
    pub fn skips_per_read_back(&self) -> u64 {
        if self.family == Family::Cpu { 9 } else { 64 }
    }

    /// A target with the family that suits its architecture.
    pub fn new(capabilities: Capabilities, quirks: Quirks, costs: Costs) -> Self {
        let family = if costs.architecture == Architecture::Cpu { Family::Cpu } else { Family::Gpu };
        Self { family, capabilities, quirks, costs, f32_products: Element::F32, f64_as_f32: false }
    }

    /// The least that a supported device offers.
    pub fn baseline(family: Family) -> Self {
        let architecture = if family == Family::Cpu { Architecture::Cpu } else { Architecture::OtherGpu };
        Self::new(Capabilities::baseline(), Quirks::default(), Costs::of(architecture, 8))
    }
}
