//! The processes of a distributed client: they find each other's devices through the host's key-value store, and
//! swap bytes through the host's collectives library.

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering::Acquire};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use super::abi::{Declared, OutSlice, Shown, structs};
use super::callbacks::{MakeError, make_error};
use super::description::Facts;
use super::error::Failure;
use crate::boundary::{UserData, array, give, required};
use crate::error::{Result, ensure, error};
use crate::runtime::Transport;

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
    pub fn all_devices(&self, own: Result<Vec<Facts>>, timeout: Duration) -> Result<Vec<Facts>> {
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
            let devices = serde_json::from_slice::<Result<Vec<Facts>, String>>(&told)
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

/// What the option `transport` points to. The host sets both to null once it can no longer be called.
#[repr(C)]
pub struct HostTransport {
    /// A [`Swap`].
    swap: AtomicPtr<c_void>,
    /// Takes the reason, as a C string.
    abort: AtomicPtr<c_void>,
}

/// Takes the process, the bytes to send and the room for the answer. It returns at once, and later calls the function
/// with the last argument, and with null or the message of an error.
type Swap = unsafe extern "C" fn(usize, *const u8, usize, *mut u8, usize, Finish, *mut PendingSwap);
type Finish = unsafe extern "C" fn(Box<PendingSwap>, *const c_char);

/// The host uses its memory until it finishes, even if nobody waits for that any more.
struct PendingSwap {
    _sent: Vec<u8>,
    received: Vec<u8>,
    outcome: Sender<Result<Vec<u8>>>,
}

/// # Safety
/// `host` is valid for ever.
pub unsafe fn transport(host: *const HostTransport) -> Arc<dyn Transport> {
    // SAFETY: the caller's promise.
    Arc::new(unsafe { &*host })
}

impl Transport for &'static HostTransport {
    fn swap(&self, process: usize, sent: Vec<u8>, received_bytes: usize) -> Receiver<Result<Vec<u8>>> {
        unsafe extern "C" fn finish(swap: Box<PendingSwap>, error: *const c_char) {
            // SAFETY: the host passes null or a C string.
            let message = (!error.is_null()).then(|| unsafe { CStr::from_ptr(error) });
            let error = message.map(|message| error!(Unavailable, "{}", message.to_string_lossy()));
            _ = swap.outcome.send(error.map_or(Ok(swap.received), Err));
        }
        let ((outcome, receiver), mut received) = (channel(), vec![0; received_bytes]);
        // SAFETY: the host put such a function there, or null. The two vectors' memory stays where it is.
        unsafe {
            if let Some(swap) = std::mem::transmute::<*mut c_void, Option<Swap>>(self.swap.load(Acquire)) {
                let (from, size, to) = (sent.as_ptr(), sent.len(), received.as_mut_ptr());
                swap(
                    process,
                    from,
                    size,
                    to,
                    received_bytes,
                    finish,
                    give(PendingSwap { _sent: sent, received, outcome }),
                );
            }
        }
        receiver
    }

    fn abort(&self, reason: &str) {
        type Abort = unsafe extern "C" fn(*const c_char);
        // SAFETY: the host put such a function there, or null.
        unsafe {
            if let Some(abort) = std::mem::transmute::<*mut c_void, Option<Abort>>(self.abort.load(Acquire)) {
                abort(CString::new(reason).unwrap_or_default().as_ptr());
            }
        }
    }
}
