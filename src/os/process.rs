//! Tells a forked child from its parent.
//!
//! A child has none of our threads and none of the driver's, so any lock may be held for ever.

use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::error::{Result, ensure};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process in which something was made.
#[derive(Clone, Copy)]
pub struct Process(u32);

impl Process {
    pub fn current() -> Self {
        extern "C" fn count_fork() {
            FORKS.fetch_add(1, Relaxed);
        }
        static WATCH: Once = Once::new();
        // SAFETY: the handler touches only an atomic, and the library's code stays mapped.
        WATCH.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(count_fork)) });
        Self(FORKS.load(Relaxed))
    }

    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }

    pub fn check(self) -> Result<()> {
        ensure!(
            self.is_current(),
            FailedPrecondition,
            "this handle was made before fork() and cannot be used in the child; start the child with spawn or exec"
        );
        Ok(())
    }
}

pub fn physical_memory() -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    (unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) } as u64).saturating_mul(super::page_size())
}
