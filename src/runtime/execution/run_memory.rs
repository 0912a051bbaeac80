//! The memory of one run, which a plan's ranges name.

use std::sync::Arc;

use crate::error::{Result, error};
use crate::plan::{Range, Space};
use crate::runtime::handles::{Lease, Memory};
use crate::vulkan::{Block, Region, Writable};

pub struct RunMemory {
    pub arguments: Vec<Memory>,
    pub results: Vec<Arc<Block>>,
    pub arenas: Vec<Arc<Block>>,
    pub constants: Arc<[Arc<Lease>]>,
    /// The slot's, once the run has one, if the plan has gates.
    pub gates: Option<Arc<Block>>,
}

impl RunMemory {
    pub fn check_guards(&self) -> Result<()> {
        self.results
            .iter()
            .chain(&self.arenas)
            .chain(&self.gates)
            .try_for_each(|block| block.check_guards())?;
        self.arguments
            .iter()
            .chain(self.constants.iter().map(|memory| &***memory))
            .try_for_each(Memory::check_guards)
    }

    pub fn start(&self, space: Space) -> Region<'_> {
        match space {
            Space::Argument(index) => self.arguments[index as usize].region(),
            Space::Result(index) => self.results[index as usize].region(),
            Space::Arena(index) => self.arenas[index as usize].region(),
            Space::Constant(index) => self.constants[index as usize].region(),
            Space::Gates => self.gates().region(),
        }
    }

    pub fn gates(&self) -> &Block {
        self.gates.as_ref().expect("a verified plan names gates only if it has some")
    }

    pub fn region(&self, range: Range) -> Region<'_> {
        self.start(range.space).at(range.offset)
    }

    pub fn writable(&self, range: Range) -> Result<Writable<'_>> {
        match range.space {
            Space::Result(index) => Ok(self.results[index as usize].writable().at(range.offset)),
            Space::Arena(index) => Ok(self.arenas[index as usize].writable().at(range.offset)),
            space => Err(error!(Internal, "the plan writes to {space:?}")),
        }
    }
}
