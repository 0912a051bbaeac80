//! Finds the memory for a run's results: a buffer that the caller names, a donated argument's, or a new block.

use std::sync::Arc;

use super::launch::ExecuteOptions;
use crate::error::{Result, ensure};
use crate::ir::Port;
use crate::runtime::handles::{Destination, Lease, Memory, class_of};
use crate::runtime::load::ParameterSource;
use crate::runtime::queue::{BufferCopy, Scheduler};
use crate::runtime::{Backing, Buffer, LoadedExecutable};
use crate::vulkan::{Block, Class};

pub struct ResultMemory {
    pub blocks: Vec<Arc<Block>>,
    /// How much of that is new.
    pub bytes: u64,
    /// They come first, and put aside each argument that an output would overwrite.
    pub rescues: Vec<BufferCopy>,
    /// They give results their first content, where a donated argument could not be taken over.
    pub copies: Vec<BufferCopy>,
}

impl LoadedExecutable {
    /// One for each result.
    pub(super) fn destinations(&self, outputs: &[Option<Buffer>]) -> Result<Vec<Option<Destination>>> {
        let (name, ports) = (self.name(), &self.plan().signature.results);
        let (count, given) = (ports.len(), outputs.len());
        ensure!(
            [0, count].contains(&given),
            InvalidArgument,
            "{name} has {count} results, but got {given} outputs"
        );
        let mut destinations: Vec<Option<Destination>> = Vec::with_capacity(count);
        for (index, port) in ports.iter().enumerate() {
            let check = |output: &Buffer| {
                self.check_residence(output)?;
                let ty = output.ty();
                ensure!(*ty == port.ty, InvalidArgument, "it is {ty}, but the program gives {}", port.ty);
                let destination = Destination::new(output, output.contents()?)?;
                let overlaps = |other: &Option<Destination>| {
                    other.iter().any(|it| it.block.overlaps(&destination.block))
                };
                let other = destinations.iter().position(overlaps);
                ensure!(other.is_none(), InvalidArgument, "it overlaps output {}", other.unwrap_or_default());
                Ok(destination)
            };
            let destination = outputs.get(index).and_then(Option::as_ref).map(check).transpose();
            destinations.push(destination.map_err(|it| it.context(format!("output {index} of {name}")))?);
        }
        Ok(destinations)
    }

    /// An argument that an output overlaps gets a new lease, since the run must wait for the old one to end.
    pub(super) fn place_results(
        &self,
        scheduler: &Scheduler,
        arguments: &[Buffer],
        leases: &mut [Arc<Lease>],
        destinations: &[Option<Destination>],
        options: &ExecuteOptions,
    ) -> Result<ResultMemory> {
        let signature = &self.plan().signature;
        let (mut bytes, mut rescues, mut copies) = (0, Vec::new(), Vec::new());
        let mut allocate = |class, size| scheduler.allocate(class, size).inspect(|_| bytes += size);
        let mut donors = vec![None; signature.results.len()];
        signature.donations.iter().for_each(|donation| donors[donation.result] = Some(donation.parameter));

        // Whatever is likely to fail comes before the donations, which cannot be undone.
        let mut blocks = Vec::with_capacity(donors.len());
        for ((port, donor), destination) in signature.results.iter().zip(&donors).zip(destinations) {
            blocks.push(match (destination, donor) {
                (Some(destination), _) => Some(destination.block.clone()),
                (None, None) => Some(allocate(class_of(port.memory), port.ty.device_bytes())?),
                (None, Some(_)) => None,
            });
        }
        let mut aliasing = vec![Aliasing::Apart; leases.len()];
        for (parameter, lease) in leases.iter_mut().enumerate().filter(|_| !options.outputs.is_empty()) {
            let Memory::Owned(block) = Memory::clone(lease) else { continue };
            aliasing[parameter] = Aliasing::of(parameter, &block, destinations, &donors);
            let block = match aliasing[parameter] {
                Aliasing::Apart => continue,
                Aliasing::InPlace => block,
                Aliasing::Overwritten => {
                    let spare = allocate(Class::Device, block.size())?;
                    rescues.push(BufferCopy::whole(Memory::Owned(block), spare.clone()));
                    spare
                }
            };
            *lease = Lease::new(Memory::Owned(block));
        }

        for donation in signature.donations.iter().filter(|it| aliasing[it.parameter] != Aliasing::InPlace) {
            let (port, lease) = (&signature.results[donation.result], &mut leases[donation.parameter]);
            let taken = match self.0.inputs[donation.parameter] {
                ParameterSource::Argument(index)
                    if !options.keep.contains(&index) && aliasing[donation.parameter] == Aliasing::Apart =>
                {
                    take(&arguments[index], lease, port)
                }
                _ => None,
            };
            blocks[donation.result] = Some(match (blocks[donation.result].take(), taken) {
                (None, Some(block)) => block,
                (output, _) => {
                    let block =
                        output.map_or_else(|| allocate(class_of(port.memory), port.ty.device_bytes()), Ok)?;
                    copies.push(BufferCopy::whole(Memory::clone(lease), block.clone()));
                    block
                }
            });
        }
        Ok(ResultMemory { blocks: blocks.into_iter().flatten().collect(), bytes, rescues, copies })
    }
}

/// How a parameter's memory stands to the outputs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Aliasing {
    Apart,
    /// It is the output that it is donated to.
    InPlace,
    /// An output overlaps it in any other way, so the run must read a copy.
    Overwritten,
}

impl Aliasing {
    /// `donors` has, for each result, the parameter that is donated to it.
    fn of(
        parameter: usize,
        block: &Block,
        destinations: &[Option<Destination>],
        donors: &[Option<usize>],
    ) -> Self {
        let mut outputs =
            destinations.iter().zip(donors).filter_map(|(it, &donor)| Some((&it.as_ref()?.block, donor)));
        let extent = |block: &Block| (block.region().address(), block.size());
        match outputs.find(|(output, _)| output.overlaps(block)) {
            None => Self::Apart,
            Some((output, donor)) if donor == Some(parameter) && extent(output) == extent(block) => {
                Self::InPlace
            }
            Some(_) => Self::Overwritten,
        }
    }
}

/// Deletes a donated argument, and returns its block if nobody else has yet to read that.
fn take(argument: &Buffer, lease: &mut Arc<Lease>, result: &Port) -> Option<Arc<Block>> {
    if argument.backing() != Backing::Owned {
        return None;
    }
    argument.delete();
    match lease.sole()? {
        Memory::Owned(block)
            if argument.memory() == result.memory && block.size() == result.ty.device_bytes() =>
        {
            Some(block.clone())
        }
        _ => None,
    }
}
