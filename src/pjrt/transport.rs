//! Swaps bytes with other processes, through the two functions that the host gives as the option `transport`.

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering::Acquire};
use std::sync::mpsc::{Receiver, Sender, channel};

use crate::boundary::give;
use crate::error::{Result, error};
use crate::runtime::Transport;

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
