//! The other processes of a distributed client, which the host's collectives library reaches.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::rendezvous::Interrupt;
use crate::error::{Error, Result, bail};
use crate::runtime::Event;
use crate::runtime::queue::RECHECK;

pub trait Transport: Send + Sync {
    /// Starts to send bytes to a process and to receive so many from it, as that one starts the reverse.
    /// Only one swap is under way at a time.
    fn swap(&self, process: usize, sent: Vec<u8>, received_bytes: usize) -> Receiver<Result<Vec<u8>>>;
    /// Makes the other processes' swaps fail, since this one will start no more.
    fn abort(&self, reason: &str);
}

#[derive(Clone)]
pub struct ProcessLink {
    /// This process's.
    pub index: usize,
    pub transport: Arc<dyn Transport>,
}

pub struct Processes {
    pub link: ProcessLink,
    timeout: Duration,
    /// Once a run has failed halfway, this process's next swap could be paired with one of that run's.
    failure: OnceLock<Error>,
    /// The end of the latest run that spans processes.
    pub latest: Mutex<Event>,
}

impl Processes {
    pub fn new(link: ProcessLink, timeout: Duration) -> Self {
        Self { link, timeout, failure: OnceLock::new(), latest: Mutex::new(Event::ready(Ok(()))) }
    }

    pub fn check(&self) -> Result<()> {
        match self.failure.get() {
            Some(cause) => bail!(
                FailedPrecondition,
                "the processes are out of step and must be restarted, since {cause}"
            ),
            None => Ok(()),
        }
    }

    pub fn fail(&self, cause: &Error) {
        if self.failure.set(cause.clone()).is_ok() {
            self.link.transport.abort(&cause.message);
        }
    }

    pub fn swap(
        &self,
        process: usize,
        sent: Vec<u8>,
        received_bytes: usize,
        interrupt: Interrupt<'_>,
    ) -> Result<Vec<u8>> {
        self.check()?;
        let (start, outcome) = (Instant::now(), self.link.transport.swap(process, sent, received_bytes));
        while start.elapsed() < self.timeout {
            match outcome.recv_timeout(RECHECK) {
                Ok(outcome) => {
                    return outcome
                        .map_err(|cause| cause.context(format_args!("the swap with process {process}")));
                }
                Err(RecvTimeoutError::Timeout) => interrupt()?,
                Err(RecvTimeoutError::Disconnected) => {
                    bail!(Unavailable, "the host dropped a swap with process {process}")
                }
            }
        }
        bail!(
            DeadlineExceeded,
            "process {process} did not join a collective in {:?}, the setting `process_timeout`",
            self.timeout
        )
    }
}
