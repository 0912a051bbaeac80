//! Running an executable.

use std::sync::Arc;

use super::abi::{Flag, In, InSlice, calls, copy_sized, structs};
use super::buffer::Buffer;
use super::callbacks::{Callbacks, RecvCallbackInfo, SendCallbackInfo};
use super::device::Device;
use super::loaded_executable::LoadedExecutable;
use crate::boundary::{array_mut, give};
use crate::error::{Result, ensure};
use crate::runtime::{self, Event};

calls!(
    fn LoadedExecutable_Execute(
        executable: In<LoadedExecutable>,
        options: *const u8,
        argument_lists: In<In<In<Buffer>>>,
        num_devices: usize,
        num_args: usize,
        output_lists: In<*mut *mut Buffer>,
        device_complete_events: *mut *mut Event,
        execute_device: In<Device>,
    ) {
        let executable = executable.get()?;
        let (core, device) = (executable.core()?, &executable.device);
        ensure!(*num_devices == 1, InvalidArgument, "the executable runs on one device, not {num_devices}");
        if let Some(asked) = execute_device.optional() {
            let (own, other) = (device.core.id(), asked.core.id());
            ensure!(
                asked.core == device.core,
                InvalidArgument,
                "the executable is for device {own}, not {other}"
            );
        }

        let mut arguments = Vec::new();
        if *num_args > 0 {
            // SAFETY: each device's list has `num_args` entries.
            for argument in unsafe { argument_lists.get()?.array(*num_args, "argument_lists") }? {
                arguments.push(argument.get()?.core.clone());
            }
        }
        let first_list = output_lists.optional().map_or(std::ptr::null_mut(), |list| *list);
        // SAFETY: each device's list has room for every result.
        let outputs = unsafe { array_mut(first_list, core.signature().results.len(), "output_lists") }?;
        // SAFETY: the host passed a `PJRT_ExecuteOptions` or null.
        let execution = core.execute(&arguments, unsafe { read_options(*options) }?)?;

        for (output, result) in outputs.iter_mut().zip(execution.results) {
            *output = Buffer::give(result, Arc::clone(device));
        }
        if !device_complete_events.is_null() {
            // SAFETY: it has room for one event per device.
            unsafe { device_complete_events.write(give(execution.done)) };
        }
    }
);

structs!(
    struct ExecuteOptions {
        _struct_size: usize,
        _extension_start: *const (),
        send_callbacks: In<In<SendCallbackInfo>>,
        recv_callbacks: In<In<RecvCallbackInfo>>,
        num_send_ops: usize,
        num_recv_ops: usize,
        _launch_id: i32,
        non_donatable_input_indices: InSlice<i64>,
        _context: *const (),
        _call_location: *const u8,
        _num_tasks: usize,
        _task_ids: *const i32,
        _incarnation_ids: *const i64,
        _multi_slice_config: *const (),
        _use_major_to_minor_data_layout_for_callbacks: Flag,
        _hlo_output_callbacks: InSlice<()>,
    }
);

/// # Safety
/// `source` is null or points to a `PJRT_ExecuteOptions` of any version.
unsafe fn read_options(source: *const u8) -> Result<runtime::ExecuteOptions> {
    let mut options = runtime::ExecuteOptions::default();
    if source.is_null() {
        return Ok(options);
    }
    // SAFETY: the caller's promise. Zero is valid in every field, and the counts are those of the lists.
    unsafe {
        let host = copy_sized::<ExecuteOptions>(source)?.0.assume_init();
        let keep = host.non_donatable_input_indices.get("non_donatable_input_indices")?;
        options.keep = keep.iter().filter_map(|&index| index.try_into().ok()).collect();
        let sends = first_list(&host.send_callbacks, host.num_send_ops)?;
        let receives = first_list(&host.recv_callbacks, host.num_recv_ops)?;
        if !(sends.is_empty() && receives.is_empty()) {
            options.callbacks = Some(Arc::new(Callbacks { sends, receives }));
        }
    }
    Ok(options)
}

/// # Safety
/// Each device's list has `length` entries.
unsafe fn first_list<T: Clone>(lists: &In<In<T>>, length: usize) -> Result<Vec<T>> {
    if length == 0 {
        return Ok(Vec::new());
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { lists.get()?.array(length, "callbacks") }?.to_vec())
}
