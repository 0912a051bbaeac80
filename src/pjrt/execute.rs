//! Running an executable.

use std::sync::Arc;

use super::abi::{Flag, In, InSlice, calls, copy_sized, structs};
use super::buffer::Buffer;
use super::callbacks::{Callbacks, RecvCallbackInfo, SendCallbackInfo};
use super::device::Device;
use super::loaded_executable::LoadedExecutable;
use crate::boundary::{array_mut, give};
use crate::error::{Result, ensure};
use crate::runtime::{self, Event, Launch, execute_together};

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
        let (cores, devices) = (executable.cores()?, &executable.devices);
        let count = devices.len();
        ensure!(
            *num_devices == count,
            InvalidArgument,
            "the executable runs on {count} devices here, not {num_devices}"
        );
        if let Some(asked) = execute_device.optional() {
            check_execute_device(executable, asked)?;
        }

        let (mut launches, mut outputs) = (Vec::with_capacity(count), Vec::with_capacity(count));
        for (index, (core, &(number, _))) in cores.iter().zip(devices).enumerate() {
            // SAFETY: there is a list of `num_args` arguments for each device, and one with room for every result.
            // The options are a `PJRT_ExecuteOptions` or null.
            unsafe {
                let arguments = list_of(argument_lists, index, *num_args, "argument_lists")?;
                let arguments =
                    arguments.iter().map(|it| Ok(it.get()?.core.clone())).collect::<Result<_>>()?;
                let list = output_lists
                    .array(count, "output_lists")
                    .map_or(std::ptr::null_mut(), |lists| lists[index]);
                outputs.push(array_mut(list, core.signature().results.len(), "output_lists")?);
                launches.push(Launch {
                    executable: core.clone(),
                    number,
                    arguments,
                    options: read_options(*options, index)?,
                });
            }
        }
        for (index, execution) in execute_together(launches, &executable.processes)?.into_iter().enumerate() {
            for (output, result) in outputs[index].iter_mut().zip(execution.results) {
                *output = Buffer::give(result, Arc::clone(&devices[index].1));
            }
            if !device_complete_events.is_null() {
                // SAFETY: it has room for one event per device.
                unsafe { device_complete_events.add(index).write(give(execution.done)) };
            }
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

/// A host may name the device, which must then be the executable's only one.
fn check_execute_device(executable: &LoadedExecutable, asked: &Device) -> Result<()> {
    let (count, (_, own)) = (executable.devices.len(), &executable.devices[0]);
    ensure!(count == 1, Unimplemented, "the executable's {count} devices must be launched by one call");
    ensure!(
        asked.core()? == own.core()?,
        InvalidArgument,
        "the executable is for device {}, not {}",
        own.description.id,
        asked.description.id
    );
    Ok(())
}

/// # Safety
/// `source` is null or points to a `PJRT_ExecuteOptions` of any version, for more devices than `device`.
unsafe fn read_options(source: *const u8, device: usize) -> Result<runtime::ExecuteOptions> {
    let mut options = runtime::ExecuteOptions::default();
    if source.is_null() {
        return Ok(options);
    }
    // SAFETY: the caller's promise. Zero is valid in every field, and the counts are those of the lists.
    unsafe {
        let host = copy_sized::<ExecuteOptions>(source)?.0.assume_init();
        let keep = host.non_donatable_input_indices.get("non_donatable_input_indices")?;
        options.keep = keep.iter().filter_map(|&index| index.try_into().ok()).collect();
        let sends = list_of(&host.send_callbacks, device, host.num_send_ops, "send_callbacks")?.to_vec();
        let receives = list_of(&host.recv_callbacks, device, host.num_recv_ops, "recv_callbacks")?.to_vec();
        if !(sends.is_empty() && receives.is_empty()) {
            options.callbacks = Some(Arc::new(Callbacks { sends, receives }));
        }
    }
    Ok(options)
}

/// # Safety
/// The device has a list, with `length` entries.
unsafe fn list_of<'a, T>(lists: &'a In<In<T>>, device: usize, length: usize, name: &str) -> Result<&'a [T]> {
    if length == 0 {
        return Ok(&[]);
    }
    // SAFETY: the caller's promise.
    unsafe { lists.array(device + 1, name)?[device].array(length, name) }
}
