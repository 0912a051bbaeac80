//! Making executables from source or from blobs, and blobs from source.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;

use bytes::Bytes;

use super::arguments::{create, optional_text, read_options, text};
use super::blob::{BlobHandle, read_parts};
use super::client::ClientHandle;
use super::device::DeviceHandle;
use super::error::Failure;
use super::executable::ExecutableHandle;
use super::tensor_type::{Type, read_type};
use super::weights::WeightsHandle;
use crate::boundary::{UserData, array, required};
use crate::error::Result;
use crate::runtime::{CompileOptions, LoadOptions, ProgressCallback, blob_from_source};

/// Is told the fraction of the work that is done. It never falls, and is 1 at the end. Return true to go
/// on, or false to make the call fail with VKPJRT_CODE_CANCELLED. No two calls overlap.
pub type Progress = Option<extern "C" fn(progress_data: *mut c_void, fraction: f64) -> bool>;

/// Fixes a parameter of the program to a tensor of a weights file.
#[repr(C)]
pub struct Binding {
    parameter: usize,
    name: *const c_char,
}

#[repr(C)]
pub struct CompileOptionsArgument {
    struct_size: usize,
    weights: *const WeightsHandle,
    /// A bound parameter is no longer a parameter of the executable; the others keep their order.
    bindings: *const Binding,
    binding_count: usize,
    /// Also binds each parameter whose name matches a tensor of `weights`, as `params['norm']['bias']`
    /// matches "norm.bias".
    bind_by_name: bool,
    /// The function to compile. NULL is "main", or the only public one.
    entry: *const c_char,
    progress: Progress,
    progress_data: *mut c_void,
}

#[repr(C)]
pub struct LoadOptionsArgument {
    struct_size: usize,
    /// Does not read the weights to compare them with their digests.
    skip_weight_check: bool,
    /// Compiles the program again. Digests detect damage but not forgery, so set this for a blob
    /// that you do not trust. The weights are then always checked.
    ignore_program_cache: bool,
    /// The bound weights, for a blob that was saved without VKPJRT_PART_TENSORS. If the blob holds
    /// its own, these must be equal to them.
    weights: *const WeightsHandle,
    /// The function to load. NULL is "main", or the only one.
    entry: *const c_char,
    progress: Progress,
    progress_data: *mut c_void,
}

#[repr(C)]
pub struct SpecializeOptionsArgument {
    struct_size: usize,
    progress: Progress,
    progress_data: *mut c_void,
}

/// Compiles StableHLO, as text or as bytecode, for one of the client's devices.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_client_compile(
    client: Option<&ClientHandle>,
    device: Option<&DeviceHandle>,
    source: *const c_void,
    size: usize,
    options: *const CompileOptionsArgument,
    executable: Option<&mut MaybeUninit<*mut ExecutableHandle>>,
) -> *mut Failure {
    create(executable, || {
        let client = required(client, "client")?;
        let device = client.own_device(device)?;
        // SAFETY: the header's rules for options and arrays.
        let (options, source) = unsafe { (compile_options(options)?, array(source.cast(), size, "source")?) };
        ExecutableHandle::new(
            client.core.compile(&device.core, Bytes::copy_from_slice(source), &options)?,
            device,
        )
    })
}

/// Loads a blob from any device and any earlier release. A program cache that does not suit this
/// device is rebuilt; damage to the program or to the weights is VKPJRT_CODE_DATA_LOSS.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_client_deserialize(
    client: Option<&ClientHandle>,
    device: Option<&DeviceHandle>,
    blob: Option<&BlobHandle>,
    options: *const LoadOptionsArgument,
    executable: Option<&mut MaybeUninit<*mut ExecutableHandle>>,
) -> *mut Failure {
    create(executable, || {
        let (client, blob) = (required(client, "client")?, required(blob, "blob")?);
        let device = client.own_device(device)?;
        // SAFETY: the header's rules for options, handles and strings.
        let options = unsafe {
            let options = read_options(options)?;
            LoadOptions {
                entry: optional_text(options.entry, "entry")?.map(String::from),
                weights: options.weights.as_ref().map(|weights| weights.core.clone()),
                skip_weight_check: options.skip_weight_check,
                ignore_program_cache: options.ignore_program_cache,
                progress: progress_callback(options.progress, options.progress_data),
            }
        };
        ExecutableHandle::new(client.core.deserialize(&device.core, &blob.core, &options)?, device)
    })
}

/// Compiles an executable with unknown sizes for arguments of these types, one for each parameter.
/// `specialized` takes just those, knows the types of its results, and shares the weights and the
/// fingerprint. `executable` also keeps it among its most recent sizes, so you may free it at once.
/// Sizes that break one of the program's constraints are VKPJRT_CODE_INVALID_ARGUMENT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_executable_specialize(
    executable: Option<&ExecutableHandle>,
    types: *const Type,
    type_count: usize,
    options: *const SpecializeOptionsArgument,
    specialized: Option<&mut MaybeUninit<*mut ExecutableHandle>>,
) -> *mut Failure {
    create(specialized, || {
        let executable = required(executable, "executable")?;
        // SAFETY: the header's rules for options and arrays.
        let (options, types) = unsafe {
            let types = array(types, type_count, "types")?.iter().map(|ty| read_type(Some(ty)));
            (read_options(options)?, types.collect::<Result<Vec<_>>>()?)
        };
        let progress = progress_callback(options.progress, options.progress_data);
        ExecutableHandle::new(executable.core.specialize(&types, &progress)?, executable.device.clone())
    })
}

/// Makes the blob that compiling and serializing would, with no client and no Vulkan. `parts` is a mask
/// of vkpjrt_part without VKPJRT_PART_PROGRAM_CACHE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_blob_from_source(
    source: *const c_void,
    size: usize,
    options: *const CompileOptionsArgument,
    parts: u32,
    blob: Option<&mut MaybeUninit<*mut BlobHandle>>,
) -> *mut Failure {
    create(blob, || {
        // SAFETY: the header's rules for options and arrays.
        let (options, source) = unsafe { (compile_options(options)?, array(source.cast(), size, "source")?) };
        blob_from_source(Bytes::copy_from_slice(source), &options, read_parts(parts)?).map(BlobHandle::new)
    })
}

/// # Safety
/// The header's rules for options, handles, arrays and strings.
unsafe fn compile_options(options: *const CompileOptionsArgument) -> Result<CompileOptions> {
    // SAFETY: the caller's promise.
    unsafe {
        let options = read_options(options)?;
        let bindings = array(options.bindings, options.binding_count, "bindings")?.iter();
        Ok(CompileOptions {
            entry: optional_text(options.entry, "entry")?.map(String::from),
            bound: bindings
                .map(|it| Ok((it.parameter, text(it.name, "name")?.into())))
                .collect::<Result<_>>()?,
            bind_by_name: options.bind_by_name,
            weights: options.weights.as_ref().map(|weights| weights.core.clone()),
            progress: progress_callback(options.progress, options.progress_data),
            ..CompileOptions::default()
        })
    }
}

fn progress_callback(progress: Progress, data: *mut c_void) -> Option<ProgressCallback> {
    let (progress, data) = (progress?, UserData(data));
    Some(Arc::new(move |fraction| progress(data.pointer(), fraction)))
}
