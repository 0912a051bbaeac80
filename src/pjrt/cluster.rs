//! The processes of a distributed client, which find each other's devices through the host's key-value store.

use std::time::Duration;

use super::abi::{Declared, OutSlice, Shown, structs};
use super::callbacks::{MakeError, make_error};
use super::description::DeviceInfo;
use super::error::Failure;
use crate::boundary::{UserData, array, required};
use crate::error::{Result, ensure, error};

pub struct Cluster {
    /// Of this process.
    pub index: usize,
    pub count: usize,
    pub store: Store,
}

pub struct Store {
    pub get: (Option<GetCallback>, UserData),
    pub put: (Option<PutCallback>, UserData),
}

pub type GetCallback = extern "C" fn(&mut KeyValueGetCallback_Args) -> Option<Box<Failure>>;
pub type PutCallback = extern "C" fn(&mut KeyValuePutCallback_Args) -> Option<Box<Failure>>;

structs!(
    struct KeyValueGetCallback_Args {
        struct_size: usize,
        extension_start: Shown<()>,
        key: OutSlice<u8>,
        timeout_in_ms: i32,
        callback_error: &'static MakeError,
        user_arg: UserData,
        value: *mut u8,
        value_size: usize,
        value_deleter_callback: Option<unsafe extern "C" fn(*mut u8)>,
    }

    struct KeyValuePutCallback_Args {
        struct_size: usize,
        extension_start: Shown<()>,
        key: OutSlice<u8>,
        value: OutSlice<u8>,
        callback_error: &'static MakeError,
        user_arg: UserData,
    }
);

impl Cluster {
    /// In order of process. One that has no devices tells the others why, so that they do not wait for it.
    pub fn all_devices(&self, own: Result<Vec<DeviceInfo>>, timeout: Duration) -> Result<Vec<DeviceInfo>> {
        if self.count == 1 {
            return own;
        }
        ensure!(self.index < self.count, InvalidArgument, "`node_id` must be below `num_nodes`");
        let key = |process| format!("vkpjrt/devices/{process}");
        let told = serde_json::to_vec(&own.as_ref().map_err(|cause| &cause.message));
        self.store.put(&key(self.index), &told.map_err(|cause| error!(Internal, "{cause}"))?)?;
        own?;
        let devices_of = |process| {
            let told = self
                .store
                .get(&key(process), timeout)
                .map_err(|it| it.context(format_args!("waiting for process {process}")))?;
            let devices = serde_json::from_slice::<Result<Vec<DeviceInfo>, String>>(&told)
                .unwrap_or_else(|it| Err(it.to_string()));
            devices.map_err(|cause| error!(Unavailable, "process {process} has no Vulkan devices: {cause}"))
        };
        Ok((0..self.count).map(devices_of).collect::<Result<Vec<_>>>()?.concat())
    }
}

impl Store {
    fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        let failure = required(self.put.0, "kv_put_callback")?(&mut KeyValuePutCallback_Args {
            struct_size: KeyValuePutCallback_Args::SIZE,
            extension_start: Shown(std::ptr::null()),
            key: OutSlice::new(key.as_bytes()),
            value: OutSlice::new(value),
            callback_error: &(make_error as MakeError),
            user_arg: self.put.1,
        });
        failure.map_or(Ok(()), |failure| Err(failure.error))
    }

    fn get(&self, key: &str, timeout: Duration) -> Result<Vec<u8>> {
        let mut arguments = KeyValueGetCallback_Args {
            struct_size: KeyValueGetCallback_Args::SIZE,
            extension_start: Shown(std::ptr::null()),
            key: OutSlice::new(key.as_bytes()),
            timeout_in_ms: timeout.as_millis().try_into().unwrap_or(i32::MAX),
            callback_error: &(make_error as MakeError),
            user_arg: self.get.1,
            value: std::ptr::null_mut(),
            value_size: 0,
            value_deleter_callback: None,
        };
        if let Some(failure) = required(self.get.0, "kv_get_callback")?(&mut arguments) {
            return Err(failure.error);
        }
        // SAFETY: the host gave this value, which nothing reads after its deleter has run.
        unsafe {
            let value = array(arguments.value, arguments.value_size, "value")?.to_vec();
            arguments.value_deleter_callback.into_iter().for_each(|delete| delete(arguments.value));
            Ok(value)
        }
    }
}
