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
use crate::runtime::{Buffer, ExecuteOptions, Launch, Semaphores, execute_together};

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
/// The call does not wait for the run, but it waits for room while the device is far behind.
/// An executable with unknown sizes is first compiled for sizes that it has not met lately.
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
        check_result_count(executable, result_count)?;
        // SAFETY: the header's rules for options, handles and arrays.
        let (arguments, options) = unsafe {
            (read_arguments(arguments, argument_count)?, read_execute_options(options, argument_count)?)
        };
        let is_new: Vec<_> =
            (0..result_count).map(|index| options.outputs.get(index).is_none_or(Option::is_none)).collect();
        let room = if results.is_null() && !is_new.contains(&true) { 0 } else { result_count };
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

/// Queues a run of a program over several devices. `executables` has that program on each of its
/// devices, which are different ones of one client, in the order of replica and then of partition.
/// `arguments` has `argument_count` buffers for the first device, then as many for the second, and
/// so on, and `results` gets its new buffers in the same order. `options` apply to each device, and
/// may not have outputs or semaphores. If the run fails on one device, it does on all that wait for it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_executable_execute_together(
    executables: *const *mut ExecutableHandle,
    device_count: usize,
    arguments: *const *mut BufferHandle,
    argument_count: usize,
    options: *const ExecuteOptionsArgument,
    results: *mut MaybeUninit<*mut BufferHandle>,
    result_count: usize,
) -> *mut Failure {
    fallible(|| {
        // SAFETY: the header's rules for handles and arrays.
        let handles =
            unsafe { array(executables.cast::<Option<&ExecutableHandle>>(), device_count, "executables") }?;
        let handles =
            handles.iter().map(|&handle| required(handle, "executable")).collect::<Result<Vec<_>>>()?;
        handles.iter().try_for_each(|handle| check_result_count(handle, result_count))?;
        handles.iter().try_for_each(|handle| handle.core.check_argument_count(argument_count))?;
        // SAFETY: the header's rules for options, handles and arrays.
        let (arguments, options) = unsafe {
            (
                read_arguments(arguments, device_count * argument_count)?,
                read_execute_options(options, argument_count)?,
            )
        };
        let is_plain = options.outputs.is_empty() && options.semaphores.is_empty();
        ensure!(is_plain, InvalidArgument, "a run on several devices takes no outputs or semaphores");
        // SAFETY: the header's rule for arrays. It may overlap the others, which have been read.
        let results = unsafe { array_mut(results, device_count * result_count, "results") }?;

        let launch = |(number, handle): (usize, &&ExecutableHandle)| Launch {
            executable: handle.core.clone(),
            number,
            arguments: arguments[number * argument_count..][..argument_count].to_vec(),
            options: options.clone(),
        };
        let executions = execute_together(handles.iter().enumerate().map(launch).collect(), &[])?;
        let buffers = executions.into_iter().zip(&handles).flat_map(|(execution, handle)| {
            execution
                .results
                .into_iter()
                .map(|result| BufferHandle::new(Some(&handle.device), |_| Ok(result)))
        });
        for (output, buffer) in results.iter_mut().zip(buffers.collect::<Result<Vec<_>>>()?) {
            output.write(give(buffer));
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

fn check_result_count(executable: &ExecutableHandle, given: usize) -> Result<()> {
    let count = executable.core.signature().results.len();
    ensure!(given == count, InvalidArgument, "the program has {count} results, not {given}");
    Ok(())
}

/// # Safety
/// The header's rules for handles and arrays.
unsafe fn read_arguments(arguments: *const *mut BufferHandle, count: usize) -> Result<Vec<Buffer>> {
    // SAFETY: the caller's promise.
    let buffers = unsafe { read_buffers(arguments, count, "arguments") }?;
    let not_null =
        |(index, it): (_, Option<_>)| it.ok_or_else(|| error!(InvalidArgument, "argument {index} is null"));
    buffers.into_iter().enumerate().map(not_null).collect()
}

/// # Safety
/// The header's rules for options, handles and arrays.
unsafe fn read_execute_options(
    options: *const ExecuteOptionsArgument,
    argument_count: usize,
) -> Result<ExecuteOptions> {
    // SAFETY: the caller's promise.
    unsafe {
        let options = read_options(options)?;
        let points = |start: *const SemaphoreValue, count, name| {
            array(start, count, name)?.iter().map(|point| point.read()).collect::<Result<_>>()
        };
        let keep = array(options.keep, options.keep_count, "keep")?.to_vec();
        if let Some(index) = keep.iter().find(|&&index| index >= argument_count) {
            bail!(InvalidArgument, "`keep` names argument {index}, but there are {argument_count}");
        }
        Ok(ExecuteOptions {
            keep,
            callbacks: None,
            outputs: read_buffers(options.outputs, options.output_count, "outputs")?,
            semaphores: Semaphores {
                waits: points(options.waits, options.wait_count, "waits")?,
                signals: points(options.signals, options.signal_count, "signals")?,
            },
        })
    }
}

/// # Safety
/// The header's rules for handles and arrays.
unsafe fn read_buffers(
    handles: *const *mut BufferHandle,
    count: usize,
    name: &str,
) -> Result<Vec<Option<Buffer>>> {
    // SAFETY: the caller's promise.
    let handles = unsafe { array(handles.cast::<Option<&BufferHandle>>(), count, name) }?;
    Ok(handles.iter().map(|handle| handle.map(|buffer| buffer.core.clone())).collect())
}
