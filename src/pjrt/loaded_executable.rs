//! `PJRT_LoadedExecutable`: a compiled program on its devices, until the host deletes it.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::abi::{Flag, In, OutSlice, Shown, calls};
use super::client::Client;
use super::compile_options::Assignment;
use super::device::Device;
use super::executable::Executable;
use crate::boundary::give;
use crate::error::{Result, ensure, error};
use crate::runtime;

pub struct LoadedExecutable {
    /// One for each of `devices`, or `None` once the host has deleted it.
    cores: Mutex<Option<Arc<[runtime::LoadedExecutable]>>>,
    /// Those in this process, with their numbers in the grid.
    pub(super) devices: Vec<(usize, Arc<Device>)>,
    pub(super) assignment: Assignment,
    /// For each device of the grid.
    pub(super) processes: Vec<usize>,
    pub(super) host_options: Bytes,
    device_handles: Vec<Shown<Device>>,
    replicas_and_partitions: Vec<[i32; 2]>,
    fingerprint: String,
}

impl LoadedExecutable {
    /// `load` makes an executable on each of the devices that the options assign in this process.
    pub(super) fn new(
        client: &Client,
        host_options: Bytes,
        load: impl FnOnce(&[&runtime::Device]) -> Result<Vec<runtime::LoadedExecutable>>,
    ) -> Result<Self> {
        let assignment = Assignment::of(&host_options)?;
        let all =
            assignment.device_ids.iter().map(|&id| client.device(id).cloned()).collect::<Result<Vec<_>>>()?;
        let processes = all.iter().map(|device| device.description.info.process).collect();
        let devices: Vec<_> =
            all.into_iter().enumerate().filter(|(_, device)| device.core().is_ok()).collect();
        ensure!(
            !devices.is_empty(),
            InvalidArgument,
            "none of the devices {:?} is in this process",
            assignment.device_ids
        );
        let cores = load(&devices.iter().map(|(_, device)| device.core()).collect::<Result<Vec<_>>>()?)?;
        let (grid, own) = (assignment.grid, cores[0].signature().grid());
        if own != grid {
            return Err(own.conflict(grid));
        }
        let place = |&(number, _): &(usize, _)| {
            [number / grid.partitions, number % grid.partitions].map(|it| it as i32)
        };
        Ok(Self {
            fingerprint: cores[0].fingerprint_hex().into(),
            cores: Mutex::new(Some(cores.into())),
            device_handles: devices.iter().map(|(_, device)| Shown(Arc::as_ptr(device))).collect(),
            replicas_and_partitions: devices.iter().map(place).collect(),
            devices,
            assignment,
            processes,
            host_options,
        })
    }

    pub(super) fn cores(&self) -> Result<Arc<[runtime::LoadedExecutable]>> {
        self.cores.lock().clone().ok_or_else(|| error!(InvalidArgument, "the executable has been deleted"))
    }
}

calls!(
    fn LoadedExecutable_Destroy(executable: Option<Box<LoadedExecutable>>) {
        executable.take();
    }

    fn LoadedExecutable_Delete(executable: In<LoadedExecutable>) {
        let _deleted = executable.get()?.cores.lock().take();
    }

    fn LoadedExecutable_IsDeleted(executable: In<LoadedExecutable>, is_deleted: Flag) {
        is_deleted.set(executable.get()?.cores.lock().is_none());
    }

    fn LoadedExecutable_GetExecutable(loaded_executable: In<LoadedExecutable>, executable: *mut Executable) {
        *executable = give(Executable::of(loaded_executable.get()?)?);
    }

    fn LoadedExecutable_AddressableDevices(
        executable: In<LoadedExecutable>,
        addressable_devices: OutSlice<Shown<Device>>,
    ) {
        addressable_devices.show(&executable.get()?.device_handles);
    }

    fn LoadedExecutable_AddressableDeviceLogicalIds(
        executable: In<LoadedExecutable>,
        addressable_device_logical_ids: OutSlice<[i32; 2]>,
    ) {
        addressable_device_logical_ids.show(&executable.get()?.replicas_and_partitions);
    }

    fn LoadedExecutable_Fingerprint(executable: In<LoadedExecutable>, executable_fingerprint: OutSlice<u8>) {
        executable_fingerprint.show(&executable.get()?.fingerprint);
    }
);
