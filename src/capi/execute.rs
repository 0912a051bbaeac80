//! Running an executable, and following or cancelling the run.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use super::arguments::{c_string, query, read_options};
use super::buffer::BufferHandle;
use super::device::DeviceHandle;
use super::enums::Code;
use super::error::{Failure, fallible};
use super::executable::ExecutableHandle;
use crate::boundary::vulkan::SemaphoreValue;
use crate::boundary::{UserData, array, array_mut, give, required};
use crate::error::{Result, bail, ensure, error};
use crate::runtime::{Buffer, ExecuteOptions, Semaphores};

#[repr(C)]
pub struct ExecuteOptionsArgument {
    struct_size: usize,
    /// The indices of arguments that must stay valid even though the program donates them.
    keep: *const usize,
    keep_count: usize,
    /// For each result, the buffer to write it to, or NULL for a new one. Earlier work still sees
    /// the old content. An output may also be an argument, but not mapped or borrowed.
    outputs: *const *mut BufferHandle,
    /// Zero, or the number of results.
    output_count: usize,
    /// The device waits for these before it starts the run. Semaphores must live until it has ended.
    waits: *const SemaphoreValue,
    wait_count: usize,
    /// The device signals these when the run has ended, even if it failed or was cancelled. With
    /// `lock_queue`, the call returns only once they are in the queue, where you may wait for them.
    signals: *const SemaphoreValue,
    signal_count: usize,
}

/// Queues a run, and writes a new buffer to `results` for each result, or NULL for one that has an
/// output. `results` may be NULL if they all have. If the run fails later, waiting for a result
/// gives the error. The arguments must be on the executable's device. A donated argument loses its
/// value and can only be freed, unless it is mapped, borrowed, in your VkBuffer or an output.
/// The call does not wait for the run, but it waits for room while the device is 64 jobs or
/// 256 MiB of new results behind. An executable with unknown sizes is first compiled for sizes
/// that it has not met lately.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_executable_execute(
    executable: Option<&ExecutableHandle>,
    arguments: *const *mut BufferHandle,
    argument_count: usize,
    options: *const ExecuteOptionsArgument,
    results: *mut MaybeUninit<*mut BufferHandle>,
    result_count: usize,
) -> *mut Failure {
    fallible(|| {
        let executable = required(executable, "executable")?;
        let count = executable.core.signature().results.len();
        ensure!(
            result_count == count,
            InvalidArgument,
            "the program has {count} results, not {result_count}"
        );
        // SAFETY: the header's rules for options, handles and arrays.
        let (arguments, options) =
            unsafe { (cores(arguments, argument_count, "arguments")?, read(options)?) };
        let present = |(index, it): (_, Option<_>)| {
            it.ok_or_else(|| error!(InvalidArgument, "argument {index} is null"))
        };
        let arguments = arguments.into_iter().enumerate().map(present).collect::<Result<Vec<_>>>()?;
        if let Some(index) = options.keep.iter().find(|&&index| index >= argument_count) {
            bail!(InvalidArgument, "`keep` names argument {index}, but there are {argument_count}");
        }
        let is_new: Vec<_> =
            (0..count).map(|index| options.outputs.get(index).is_none_or(Option::is_none)).collect();
        let room = if results.is_null() && !is_new.contains(&true) { 0 } else { count };
        // SAFETY: the header's rule for arrays. It may overlap the others, which have been read.
        let results = unsafe { array_mut(results, room, "results") }?;

        let execution = executable.core.execute(&arguments, options)?;
        let wrap = |(result, is_new): (Buffer, bool)| {
            is_new.then(|| BufferHandle::new(Some(&executable.device), |_| Ok(result))).transpose()
        };
        let handles = execution.results.into_iter().zip(is_new).map(wrap).collect::<Result<Vec<_>>>()?;
        for (output, handle) in results.iter_mut().zip(handles) {
            output.write(handle.map_or(std::ptr::null_mut(), give));
        }
        Ok(())
    })
}

/// Calls `callback` once, when vkpjrt_buffer_wait would return: on any thread, or during this call.
/// It gets VKPJRT_CODE_OK and "", or the error. The message is valid until it returns.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_buffer_on_ready(
    buffer: Option<&BufferHandle>,
    callback: Option<extern "C" fn(callback_data: *mut c_void, code: Code, message: *const c_char)>,
    callback_data: *mut c_void,
) -> *mut Failure {
    fallible(|| {
        let (buffer, callback) = (required(buffer, "buffer")?, required(callback, "callback")?);
        let data = UserData(callback_data);
        buffer.core.ready().on_ready(move |outcome| match outcome {
            Ok(()) => callback(data.pointer(), Code::Ok, c"".as_ptr()),
            Err(error) => callback(data.pointer(), error.code.into(), c_string(&error.message).as_ptr()),
        });
        Ok(())
    })
}

/// Stops the run that makes the buffer before its next submission, and returns at once. Its results,
/// and all that is computed from them, then fail with VKPJRT_CODE_CANCELLED. A run that is submitted
/// whole finishes, and one that is waiting for another ends only after that.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_buffer_cancel(buffer: Option<&BufferHandle>) {
    query(buffer, |buffer| buffer.core.ready().cancel());
}

/// As vkpjrt_buffer_cancel, for every run that has been queued on the device so far.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_device_cancel(device: Option<&DeviceHandle>) {
    query(device, |device| device.core.cancel_runs());
}

/// # Safety
/// The header's rules for options, handles and arrays.
unsafe fn read(options: *const ExecuteOptionsArgument) -> Result<ExecuteOptions> {
    // SAFETY: the caller's promise.
    unsafe {
        let options = read_options(options)?;
        let points = |start: *const SemaphoreValue, count, name| {
            array(start, count, name)?.iter().map(|point| point.read()).collect::<Result<_>>()
        };
        Ok(ExecuteOptions {
            keep: array(options.keep, options.keep_count, "keep")?.to_vec(),
            callbacks: None,
            outputs: cores(options.outputs, options.output_count, "outputs")?,
            semaphores: Semaphores {
                waits: points(options.waits, options.wait_count, "waits")?,
                signals: points(options.signals, options.signal_count, "signals")?,
            },
        })
    }
}

/// # Safety
/// The header's rules for handles and arrays.
unsafe fn cores(handles: *const *mut BufferHandle, count: usize, name: &str) -> Result<Vec<Option<Buffer>>> {
    // SAFETY: the caller's promise.
    let handles = unsafe { array(handles.cast::<Option<&BufferHandle>>(), count, name) }?;
    Ok(handles.iter().map(|handle| handle.map(|buffer| buffer.core.clone())).collect())
}
