//! Tells when the threads that served a handle are gone: in a forked child, or late in a Windows exit.
//!
//! The driver's threads are gone too, so any lock may be held for ever.

use std::sync::Once;

use super::family;
use crate::error::{Result, ensure};

/// The process in which something was made.
#[derive(Clone, Copy)]
pub struct Process(u32);

impl Process {
    pub fn current() -> Self {
        static PREPARE: Once = Once::new();
        PREPARE.call_once(family::prepare_process);
        Self(family::thread_losses())
    }

    pub fn is_current(self) -> bool {
        self.0 == family::thread_losses()
    }

    pub fn check(self) -> Result<()> {
        ensure!(self.is_current(), FailedPrecondition, "{}", family::THREADS_ARE_LOST);
        Ok(())
    }
}
