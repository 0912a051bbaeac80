//! `vkpjrt_executable`: its signature, and saving it.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;
use std::sync::Arc;

use super::arguments::{c_string, create, free, query, write_sized};
use super::blob::{BlobHandle, read_parts};
use super::device::DeviceHandle;
use super::error::{Failure, fallible};
use super::tensor_type::{OwnedType, Type};
use crate::boundary::required;
use crate::error::Result;
use crate::ir::Port;
use crate::runtime::LoadedExecutable;

/// A compiled program, loaded on one device.
pub struct ExecutableHandle {
    pub(super) core: LoadedExecutable,
    pub(super) device: Arc<DeviceHandle>,
    parameters: Vec<OwnedType>,
    results: Vec<OwnedType>,
    parameter_names: Vec<Option<CString>>,
    result_names: Vec<Option<CString>>,
    load_report: CString,
}

impl ExecutableHandle {
    pub(super) fn new(core: LoadedExecutable, device: Arc<DeviceHandle>) -> Result<Self> {
        let types = |ports: &[Port]| ports.iter().map(|port| OwnedType::new(&port.ty)).collect::<Result<_>>();
        let names =
            |names: &[Option<String>]| names.iter().map(|name| name.as_deref().map(c_string)).collect();
        Ok(Self {
            parameters: types(&core.signature().parameters)?,
            results: types(&core.signature().results)?,
            parameter_names: names(&core.interface().parameter_names),
            result_names: names(&core.interface().result_names),
            load_report: c_string(&core.load_report().to_string()),
            core,
            device,
        })
    }
}

/// What an executable reused, from its blob or from a cache.
#[repr(C)]
pub struct LoadReportOutput {
    struct_size: usize,
    used_tensors: bool,
    /// vkpjrt's compiler did not run.
    used_plan: bool,
    /// The driver was given a pipeline cache.
    used_driver_cache: bool,
    /// A line for each of the three, which says why it was not used.
    text: *const c_char,
}

/// Counted together for all of a client's executables that have the same fingerprint.
#[repr(C)]
pub struct RunStatisticsOutput {
    struct_size: usize,
    /// Ever: those in flight plus those done.
    runs_queued: u64,
    runs_in_flight: u64,
    /// Failed runs count too.
    runs_done: u64,
    device_nanoseconds: u64,
}

#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_executable_device(executable: Option<&ExecutableHandle>) -> Option<&DeviceHandle> {
    query(executable, |executable| Some(&*executable.device))
}

/// The program's replicas times its partitions. With more than one, its types are those of each
/// device's shards, and it runs by vkpjrt_executable_execute_together.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_executable_device_count(executable: Option<&ExecutableHandle>) -> usize {
    query(executable, |executable| executable.core.signature().grid().devices())
}

#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_executable_parameter_count(executable: Option<&ExecutableHandle>) -> usize {
    query(executable, |executable| executable.parameters.len())
}

/// A size that is known only at run time is VKPJRT_UNKNOWN_SIZE, here and in a result's type.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_executable_parameter_type(
    executable: Option<&ExecutableHandle>,
    index: usize,
) -> Option<&Type> {
    query(executable, |executable| Some(&executable.parameters.get(index)?.view))
}

/// The name that the program gives it, such as "tokens", or NULL if it has none.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_executable_parameter_name(
    executable: Option<&ExecutableHandle>,
    index: usize,
) -> *const c_char {
    query(executable, |executable| name(&executable.parameter_names, index))
}

/// Whether the program reuses this parameter's memory for a result.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_executable_parameter_is_donated(
    executable: Option<&ExecutableHandle>,
    index: usize,
) -> bool {
    query(executable, |executable| {
        executable.core.signature().donations.iter().any(|donation| donation.parameter == index)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_executable_result_count(executable: Option<&ExecutableHandle>) -> usize {
    query(executable, |executable| executable.results.len())
}

#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_executable_result_type(
    executable: Option<&ExecutableHandle>,
    index: usize,
) -> Option<&Type> {
    query(executable, |executable| Some(&executable.results.get(index)?.view))
}

/// The name that the program gives it, such as "result['logits']", or NULL if it has none.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_executable_result_name(
    executable: Option<&ExecutableHandle>,
    index: usize,
) -> *const c_char {
    query(executable, |executable| name(&executable.result_names, index))
}

/// 64 hexadecimal digits that identify the program and its weights, on every device and in every
/// process. They are stored, so asking costs nothing. The exception is weights that were supplied
/// with `skip_weight_check`, which the first call reads.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_executable_fingerprint(executable: Option<&ExecutableHandle>) -> *const c_char {
    query(executable, |executable| executable.core.fingerprint_c_string().as_ptr())
}

/// Makes a blob of the program and of `parts`, a mask of vkpjrt_part. With unknown sizes, the program
/// cache holds the sizes that the executable has met lately.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_executable_serialize(
    executable: Option<&ExecutableHandle>,
    parts: u32,
    blob: Option<&mut MaybeUninit<*mut BlobHandle>>,
) -> *mut Failure {
    create(blob, || {
        required(executable, "executable")?.core.serialize(read_parts(parts)?).map(BlobHandle::new)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_executable_load_report(
    executable: Option<&ExecutableHandle>,
    report: *mut LoadReportOutput,
) -> *mut Failure {
    fallible(|| {
        let executable = required(executable, "executable")?;
        let parts = executable.core.load_report();
        let output = LoadReportOutput {
            struct_size: 0,
            used_tensors: parts.tensors.used,
            used_plan: parts.plan.used,
            used_driver_cache: parts.driver_cache.used,
            text: executable.load_report.as_ptr(),
        };
        // SAFETY: the header's rule for structs that start with their size.
        unsafe { write_sized(report, &output) }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_executable_run_statistics(
    executable: Option<&ExecutableHandle>,
    statistics: *mut RunStatisticsOutput,
) -> *mut Failure {
    fallible(|| {
        let runs = required(executable, "executable")?.core.statistics();
        let output = RunStatisticsOutput {
            struct_size: 0,
            runs_queued: runs.queued,
            runs_in_flight: runs.in_flight,
            runs_done: runs.done,
            device_nanoseconds: runs.device_time.as_nanos() as u64,
        };
        // SAFETY: the header's rule for structs that start with their size.
        unsafe { write_sized(statistics, &output) }
    })
}

/// Runs that are already queued still finish, unless this is the last handle: see vkpjrt_client_free.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_executable_free(executable: Option<Box<ExecutableHandle>>) {
    free(executable);
}

fn name(names: &[Option<CString>], index: usize) -> *const c_char {
    names.get(index).and_then(Option::as_ref).map_or(std::ptr::null(), |name| name.as_ptr())
}
