//! `vkpjrt_weights`: a model's mapped weights.

use std::ffi::{CString, c_char, c_int, c_void};
use std::mem::MaybeUninit;

use super::arguments::{c_string, create, file_path, free, query, text};
use super::buffer::BufferHandle;
use super::device::DeviceHandle;
use super::error::Failure;
use super::loan::{Loan, borrowed_file};
use super::tensor_type::{OwnedType, Type};
use crate::boundary::required;
use crate::runtime::{Buffer, Weights};
use crate::store::map_range_of;

/// A model's weights, mapped read-only. Their files must not change while anything made from them lives.
pub struct WeightsHandle {
    pub(super) core: Weights,
    tensors: Vec<(CString, Option<OwnedType>)>,
}

impl WeightsHandle {
    fn new(core: Weights) -> Self {
        let describe =
            |name: &String| (c_string(name), core.ty(name).and_then(|ty| OwnedType::new(&ty)).ok());
        Self { tensors: core.names().iter().map(describe).collect(), core }
    }
}

/// Opens a safetensors file, the index of a sharded one (model.safetensors.index.json), or a GGUF file, which
/// may be any part of a split one. A quantised GGUF tensor is U8, and its last dimension is a row's bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_weights_open(
    path: *const c_char,
    weights: Option<&mut MaybeUninit<*mut WeightsHandle>>,
) -> *mut Failure {
    // SAFETY: the header's rule for strings.
    create(weights, || Weights::open(unsafe { file_path(path) }?).map(WeightsHandle::new))
}

/// Maps one whole safetensors or GGUF file that is `size` bytes at `offset` in another, such as an
/// uncompressed asset of an archive. The descriptor is as for vkpjrt_blob_from_descriptor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_weights_from_descriptor_range(
    descriptor: c_int,
    offset: u64,
    size: u64,
    weights: Option<&mut MaybeUninit<*mut WeightsHandle>>,
) -> *mut Failure {
    create(weights, || {
        Weights::from_bytes(&map_range_of(&borrowed_file(descriptor)?, offset, size)?).map(WeightsHandle::new)
    })
}

/// Uses one whole safetensors or GGUF file in your memory, with `release` as for
/// vkpjrt_buffer_from_borrowed. It is needed until the weights and everything made from them are freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_weights_from_borrowed(
    data: *const c_void,
    size: usize,
    release: Option<extern "C" fn(release_data: *mut c_void)>,
    release_data: *mut c_void,
    weights: Option<&mut MaybeUninit<*mut WeightsHandle>>,
) -> *mut Failure {
    let loan = Loan::new(release, release_data);
    // SAFETY: the header's rule for arrays, and the comment above.
    create(weights, move || Weights::from_bytes(&unsafe { loan.of(data, size) }?).map(WeightsHandle::new))
}

#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_weights_count(weights: Option<&WeightsHandle>) -> usize {
    query(weights, |weights| weights.tensors.len())
}

/// The tensors are sorted by name.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_weights_name(weights: Option<&WeightsHandle>, index: usize) -> *const c_char {
    query(weights, |weights| weights.tensors.get(index).map_or(std::ptr::null(), |tensor| tensor.0.as_ptr()))
}

/// NULL for a tensor whose element type cannot be mapped.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_weights_type(weights: Option<&WeightsHandle>, index: usize) -> Option<&Type> {
    query(weights, |weights| Some(&weights.tensors.get(index)?.1.as_ref()?.view))
}

/// Makes a buffer of one tensor. vkpjrt_buffer_backing says whether it had to be copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_weights_get(
    weights: Option<&WeightsHandle>,
    device: Option<&DeviceHandle>,
    name: *const c_char,
    buffer: Option<&mut MaybeUninit<*mut BufferHandle>>,
) -> *mut Failure {
    create(buffer, || {
        // SAFETY: the header's rule for strings.
        let (weights, name) = (required(weights, "weights")?, unsafe { text(name, "name") }?);
        BufferHandle::new(device, |device| Buffer::from_weights(device, &weights.core, name))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_weights_free(weights: Option<Box<WeightsHandle>>) {
    free(weights);
}
