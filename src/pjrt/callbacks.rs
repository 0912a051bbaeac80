//! A program's `send` and `recv` ops, which is how JAX's Python callbacks reach the host.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Sender, channel};

use super::abi::{In, calls, structs};
use super::error::{Failure, outcome_from_host, report};
use crate::boundary::{UserData, array, give, required};
use crate::error::{Result, ensure, error};
use crate::runtime::{Event, HostCallbacks};

pub type MakeError = unsafe extern "C" fn(u32, *const u8, usize) -> *mut Failure;

structs!(
    #[derive(Clone)]
    struct SendCallbackInfo {
        channel_id: i64,
        user_arg: UserData,
        send_callback:
            Option<extern "C" fn(&mut Chunk, &MakeError, usize, bool, UserData) -> Option<Box<Failure>>>,
    }

    #[derive(Clone)]
    struct RecvCallbackInfo {
        channel_id: i64,
        user_arg: UserData,
        recv_callback: Option<extern "C" fn(*mut Stream, UserData)>,
    }

    struct Chunk {
        data: *mut u8,
        size: usize,
        deleter: Option<unsafe extern "C" fn(*mut u8, UserData)>,
        deleter_arg: UserData,
    }
);

/// The callbacks of one run.
pub struct Callbacks {
    pub sends: Vec<SendCallbackInfo>,
    pub receives: Vec<RecvCallbackInfo>,
}

impl HostCallbacks for Callbacks {
    fn send(&self, channel_id: i64, data: &[u8]) -> Result<()> {
        let info = self.sends.iter().find(|info| info.channel_id == channel_id);
        let info =
            info.ok_or_else(|| error!(InvalidArgument, "no callback takes a send on channel {channel_id}"))?;
        let callback = required(info.send_callback, "send_callback")?;
        let failure =
            callback(&mut Chunk::copy_of(data), &(make_error as MakeError), data.len(), true, info.user_arg);
        failure.map_or(Ok(()), |failure| Err(failure.error))
    }

    fn receive(&self, channel_id: i64, data: &mut [u8]) -> Result<()> {
        let info = self.receives.iter().find(|info| info.channel_id == channel_id);
        let info =
            info.ok_or_else(|| error!(InvalidArgument, "no callback feeds a recv on channel {channel_id}"))?;
        let callback = required(info.recv_callback, "recv_callback")?;
        let (chunks, arrivals) = channel();
        callback(give(Stream { chunks, total: data.len(), current: AtomicUsize::new(0) }), info.user_arg);

        let mut filled = 0;
        while filled < data.len() {
            let chunk = arrivals.recv().map_err(|_| {
                error!(
                    Cancelled,
                    "the host closed channel {channel_id} after {filled} of {} bytes",
                    data.len()
                )
            })?;
            data[filled..][..chunk.len()].copy_from_slice(&chunk);
            filled += chunk.len();
        }
        Ok(())
    }
}

/// `PJRT_CopyToDeviceStream`. The host may fill it on any thread, and after its callback has returned.
pub struct Stream {
    chunks: Sender<Vec<u8>>,
    total: usize,
    current: AtomicUsize,
}

impl Stream {
    fn add(&self, chunk: Vec<u8>) -> Result<()> {
        let grow = |current: usize| current.checked_add(chunk.len()).filter(|&size| size <= self.total);
        let fits = self.current.fetch_update(Ordering::SeqCst, Ordering::SeqCst, grow).is_ok();
        ensure!(fits, InvalidArgument, "the chunks are larger than the {} bytes to receive", self.total);
        // Nobody listens only when the stream was already full, and so this chunk is empty.
        self.chunks.send(chunk).ok();
        Ok(())
    }
}

calls!(
    fn CopyToDeviceStream_AddChunk(stream: In<Stream>, chunk: In<Chunk>, transfer_complete: *mut Event) {
        let chunk = chunk.get()?;
        // SAFETY: the host gives us the chunk, and nothing reads it after its deleter has run.
        let bytes = unsafe {
            let bytes = array(chunk.data, chunk.size, "chunk")?.to_vec();
            if let Some(deleter) = chunk.deleter {
                deleter(chunk.data, chunk.deleter_arg);
            }
            bytes
        };
        *transfer_complete = give(Event::ready(stream.get()?.add(bytes)));
    }

    fn CopyToDeviceStream_TotalBytes(stream: In<Stream>, total_bytes: i64) {
        *total_bytes = stream.get()?.total as i64;
    }

    fn CopyToDeviceStream_CurrentBytes(stream: In<Stream>, current_bytes: i64) {
        *current_bytes = stream.get()?.current.load(Ordering::SeqCst) as i64;
    }

    fn CopyToDeviceStream_GranuleSize(_stream: In<Stream>, granule_size_in_bytes: i64) {
        *granule_size_in_bytes = 1;
    }

    fn CopyToDeviceStream_Destroy(stream: Option<Box<Stream>>) {
        stream.take();
    }
);

impl Chunk {
    /// A chunk for the host to keep until it calls the deleter.
    fn copy_of(data: &[u8]) -> Self {
        unsafe extern "C" fn delete(_data: *mut u8, owner: UserData) {
            // SAFETY: the host passes back what is given below, once.
            drop(unsafe { Box::from_raw(owner.0.cast::<Vec<u8>>()) });
        }
        let mut owner = data.to_vec();
        let (data, size) = (owner.as_mut_ptr(), owner.len());
        Self { data, size, deleter: Some(delete), deleter_arg: UserData(give(owner).cast()) }
    }
}

/// How a host's callback makes the error that it returns.
pub(super) unsafe extern "C" fn make_error(code: u32, message: *const u8, length: usize) -> *mut Failure {
    // SAFETY: the host passes a message with its length.
    report(unsafe { array(message, length, "message") }.and_then(|message| outcome_from_host(code, message)))
}
