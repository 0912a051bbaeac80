//! Gives every stored value a buffer. All reasoning about changing memory in place is here.
//!
//! A block is told where its results must end up, and computes each one there when that buffer is free
//! in time. An update takes over its destination's buffer when nothing reads the destination later.
//!
//! So the loop body `cache = cache.at[i].set(row)` writes one row. If the body also returned
//! `cache_before + 1`, computed after the update, the update would get a copy of the cache.

mod assignment;
mod lookahead;

use rustc_hash::FxHashSet;

use super::order::Block;
use super::schedule::{Buffer, Item, Role, Schedule};
use crate::error::{Result, ensure};
use crate::ir::{Literal, MAX_STORED_ELEMENTS, MemoryKind, Packing, Signature, TensorType};
use crate::kernels::BufferId;
use crate::target::Target;
use assignment::Assignment;

/// A smaller output is not written over its input: that saves little memory, and a kernel may keep
/// what it loads from a buffer in a faster cache only while nothing writes the buffer.
const LEAST_TO_OVERWRITE: u64 = 1 << 22;

pub fn bufferize<'g>(block: &Block<'g>, signature: &Signature, target: &Target) -> Result<Schedule<'g>> {
    let mut buffers = Buffers::new(target);
    let donated: FxHashSet<_> = signature.donations.iter().map(|donation| donation.result).collect();
    let results = signature.results.iter().enumerate().map(|(index, port)| {
        let is_spare = port.memory == MemoryKind::Device && !donated.contains(&index);
        buffers.add(&port.ty, Role::Result { index, is_spare })
    });
    let results = results.collect::<Result<Vec<_>>>()?;
    let arguments = signature
        .parameters
        .iter()
        .enumerate()
        .map(|(index, port)| buffers.add(&port.ty, Role::Argument(index)));
    let mut arguments = arguments.collect::<Result<Vec<_>>>()?;
    signature.donations.iter().for_each(|donation| arguments[donation.parameter] = results[donation.result]);
    let items = block_into(block, &mut buffers, &arguments, &results)?;
    Ok(Schedule { buffers: buffers.all, items })
}

/// For estimating the time of a part of a program, which has parameters of these types and no signature.
pub fn bufferize_alone<'g>(
    block: &Block<'g>,
    parameters: &[TensorType],
    target: &Target,
) -> Result<Schedule<'g>> {
    let mut buffers = Buffers::new(target);
    let arguments = parameters.iter().enumerate().map(|(index, ty)| buffers.add(ty, Role::Argument(index)));
    let arguments = arguments.collect::<Result<Vec<_>>>()?;
    let (items, _) = Assignment::of(block, &mut buffers, &arguments, &[])?;
    Ok(Schedule { buffers: buffers.all, items })
}

pub struct Buffers {
    pub all: Vec<Buffer>,
    max_buffer_bytes: u64,
}

impl Buffers {
    pub fn new(target: &Target) -> Self {
        Self { all: Vec::new(), max_buffer_bytes: target.capabilities.max_buffer_bytes }
    }

    pub fn add(&mut self, ty: &TensorType, role: Role) -> Result<BufferId> {
        let (bytes, most) = (ty.device_bytes(), self.max_buffer_bytes);
        ensure!(
            ty.count() <= MAX_STORED_ELEMENTS,
            ResourceExhausted,
            "{ty} is over the limit of {MAX_STORED_ELEMENTS} elements"
        );
        ensure!(
            bytes <= most,
            ResourceExhausted,
            "{ty} takes {bytes} bytes, and the device allocates at most {most} at once"
        );
        self.all.push(Buffer { bytes, role });
        Ok(BufferId(self.all.len() - 1))
    }

    fn add_constant(&mut self, ty: &TensorType, literal: Literal) -> Result<BufferId> {
        self.add(ty, Role::Constant(literal, Packing::of(ty.element)))
    }

    fn add_like(&mut self, other: BufferId) -> BufferId {
        self.all.push(Buffer { bytes: self.all[other.0].bytes, role: Role::Temporary });
        BufferId(self.all.len() - 1)
    }

    fn copy<'g>(&self, from: BufferId, to: BufferId) -> Option<Item<'g>> {
        (self.all[to.0].bytes > 0).then_some(Item::Copy { from, to })
    }
}

/// The items of a block whose results go to `results`. Of its parameters it may overwrite only those.
fn block_into<'g>(
    block: &Block<'g>,
    buffers: &mut Buffers,
    parameters: &[BufferId],
    results: &[BufferId],
) -> Result<Vec<Item<'g>>> {
    let (mut items, computed) = Assignment::of(block, buffers, parameters, results)?;
    let mut moves: Vec<_> = computed.into_iter().zip(results.iter().copied()).collect();
    moves.retain(|(from, to)| from != to);
    // The moves happen at once, so a source that is also overwritten is set aside first.
    let overwritten: FxHashSet<_> = moves.iter().map(|&(_, to)| to).collect();
    for (from, _) in moves.iter_mut().filter(|(from, _)| overwritten.contains(from)) {
        let aside = buffers.add_like(*from);
        items.extend(buffers.copy(std::mem::replace(from, aside), aside));
    }
    items.extend(moves.into_iter().filter_map(|(from, to)| buffers.copy(from, to)));
    Ok(items)
}
