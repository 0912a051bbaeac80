//! `PJRT_LoadedExecutable`: a compiled program on its device, until the host deletes it.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::abi::{Flag, In, OutSlice, Shown, calls};
use super::device::Device;
use super::executable::Executable;
use crate::boundary::give;
use crate::error::{Result, error};
use crate::runtime;

pub struct LoadedExecutable {
    /// `None` once the host has deleted it.
    core: Mutex<Option<runtime::LoadedExecutable>>,
    pub(super) device: Arc<Device>,
    pub(super) host_options: Bytes,
    fingerprint: String,
}

impl LoadedExecutable {
    pub(super) fn new(core: runtime::LoadedExecutable, device: Arc<Device>, host_options: Bytes) -> Self {
        Self {
            fingerprint: core.fingerprint_hex().into(),
            core: Mutex::new(Some(core)),
            device,
            host_options,
        }
    }

    pub(super) fn core(&self) -> Result<runtime::LoadedExecutable> {
        self.core.lock().clone().ok_or_else(|| error!(InvalidArgument, "the executable has been deleted"))
    }
}

calls!(
    fn LoadedExecutable_Destroy(executable: Option<Box<LoadedExecutable>>) {
        executable.take();
    }

    fn LoadedExecutable_Delete(executable: In<LoadedExecutable>) {
        let _deleted = executable.get()?.core.lock().take();
    }

    fn LoadedExecutable_IsDeleted(executable: In<LoadedExecutable>, is_deleted: Flag) {
        is_deleted.set(executable.get()?.core.lock().is_none());
    }

    fn LoadedExecutable_GetExecutable(loaded_executable: In<LoadedExecutable>, executable: *mut Executable) {
        *executable = give(Executable::new(loaded_executable.get()?)?);
    }

    fn LoadedExecutable_AddressableDevices(
        executable: In<LoadedExecutable>,
        addressable_devices: OutSlice<Shown<Device>>,
    ) {
        addressable_devices.show(&executable.get()?.device.link.handles);
    }

    fn LoadedExecutable_AddressableDeviceLogicalIds(
        _executable: In<LoadedExecutable>,
        addressable_device_logical_ids: OutSlice<[i32; 2]>,
    ) {
        static REPLICA_AND_PARTITION: [[i32; 2]; 1] = [[0, 0]];
        addressable_device_logical_ids.show(&REPLICA_AND_PARTITION);
    }

    fn LoadedExecutable_Fingerprint(executable: In<LoadedExecutable>, executable_fingerprint: OutSlice<u8>) {
        executable_fingerprint.show(&executable.get()?.fingerprint);
    }
);
