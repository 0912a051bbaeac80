//! Puts a program's constants and bound weights on its device, where equal ones share their memory.

use std::sync::Arc;

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::stages::PLACING;
use crate::error::{Result, error};
use crate::ir::{Digest, Literal, Packing, Port, Signature};
use crate::plan::Constant;
use crate::runtime::Device;
use crate::runtime::handles::{Lease, Memory};
use crate::store::{BoundWeight, Progress, Stage};
use crate::vulkan::Class;

/// What supplies a parameter of the plan.
pub enum ParameterSource {
    Argument(usize),
    Weight(Arc<Lease>),
}

/// How executables find a tensor that is on their device already.
#[derive(PartialEq, Eq, Hash)]
pub enum TensorKey {
    /// A copy. An import is never found this way, since it would keep another's file or memory in use.
    Digest(Digest, Packing),
    /// The host's address and size.
    Address(usize, usize, Packing),
}

pub struct SharedTensor {
    memory: Arc<Lease>,
    /// Keeps other bytes from taking the address in its key.
    _source: Option<Bytes>,
}

/// Places the tensors of one executable. Others can share them for as long as it keeps `tensors`.
pub struct Placer<'a> {
    device: &'a Device,
    /// The device never runs anything, so it is given nothing.
    compiles_only: bool,
    stage: Stage<'a>,
    pub tensors: Vec<Arc<SharedTensor>>,
}

impl<'a> Placer<'a> {
    /// `count` is the number of bound weights and constants.
    pub fn new(device: &'a Device, progress: &'a Progress, count: usize) -> Result<Self> {
        let compiles_only = device.scheduler()?.device.adapter.compiles_only;
        Ok(Self { device, compiles_only, stage: progress.stage(PLACING, count as u64), tensors: Vec::new() })
    }

    pub fn inputs(&mut self, whole: &Signature, bindings: &[BoundWeight]) -> Result<Vec<ParameterSource>> {
        if self.compiles_only {
            return Ok(Vec::new());
        }
        let input = |(parameter, port): (usize, &Port)| match bindings
            .binary_search_by_key(&parameter, |binding| binding.parameter)
        {
            Ok(bound) => {
                self.place(&bindings[bound].tensor, Packing::of(port.ty.element)).map(ParameterSource::Weight)
            }
            Err(bound_before) => Ok(ParameterSource::Argument(parameter - bound_before)),
        };
        whole.parameters.iter().enumerate().map(input).collect()
    }

    pub fn constants(&mut self, constants: &[Constant], literals: &[Literal]) -> Result<Vec<Arc<Lease>>> {
        if self.compiles_only {
            return Ok(Vec::new());
        }
        let literals: FxHashMap<_, _> = literals.iter().map(|literal| (literal.digest(), literal)).collect();
        let constant = |constant: &Constant| match constant {
            Constant::Packed(bytes) => {
                let packed = self.device.scheduler()?.upload(Class::Device, bytes)?;
                packed.ready.wait().map(|()| packed.lease)
            }
            &Constant::External { digest, size, packing } => {
                let literal = literals
                    .get(&digest)
                    .filter(|literal| packing.device_bytes(literal.bytes().len() as u64) == size)
                    .ok_or_else(|| error!(Internal, "the plan needs a constant that the program lacks"))?;
                self.place(literal, packing)
            }
        };
        constants.iter().map(constant).collect()
    }

    fn place(&mut self, tensor: &Literal, packing: Packing) -> Result<Arc<Lease>> {
        self.stage.advance(1)?;
        let (known, bytes) = (&self.device.state().tensors, tensor.bytes());
        let address = TensorKey::Address(bytes.as_ptr().addr(), bytes.len(), packing);
        let digest = tensor.computed_digest().map(|&digest| TensorKey::Digest(digest, packing));
        let shared = match known.get(&address).or_else(|| known.get(digest.as_ref()?)) {
            Some(shared) => shared,
            None => {
                let memory = transfer(self.device, bytes, packing)?;
                let digest = digest.filter(|_| !matches!(**memory, Memory::Imported(_)));
                let _source = digest.is_none().then(|| bytes.clone());
                known.insert(digest.unwrap_or(address), Arc::new(SharedTensor { memory, _source }))
            }
        };
        self.tensors.push(shared.clone());
        Ok(shared.memory.clone())
    }
}

fn transfer(device: &Device, bytes: &Bytes, packing: Packing) -> Result<Arc<Lease>> {
    let (scheduler, ratio) = (device.scheduler()?, packing.ratio());
    let contents = match packing {
        Packing::None => scheduler.adopt(bytes, device.settings())?,
        _ => scheduler.upload_with(
            Class::Device,
            packing.device_bytes(bytes.len() as u64),
            |offset, piece| {
                packing.pack(&bytes[offset * ratio..bytes.len().min((offset + piece.len()) * ratio)], piece);
            },
        )?,
    };
    contents.ready.wait().map(|()| contents.lease)
}
