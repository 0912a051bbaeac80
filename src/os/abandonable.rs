//! A value whose destructor reaches the driver, and so must not run where the driver is gone.

use std::ops::Deref;
use std::sync::Mutex;

use super::Process;
use super::exit::delay_exit;
use crate::error::Result;

/// Leaked rather than dropped in a forked child, and once the process is exiting.
pub struct Abandonable<T> {
    value: Option<T>,
    process: Process,
}

impl<T> Abandonable<T> {
    pub fn new(value: T) -> Self {
        Self { value: Some(value), process: Process::current() }
    }

    /// The value, for any use that takes a lock or reaches the driver.
    pub fn usable(&self) -> Result<&T> {
        self.process.check().map(|()| &**self)
    }
}

impl<T> Deref for Abandonable<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.as_ref().expect("taken only on drop")
    }
}

impl<T> Drop for Abandonable<T> {
    fn drop(&mut self) {
        /// A leak checker does not report what is still pointed to.
        static ABANDONED: Mutex<Vec<usize>> = Mutex::new(Vec::new());
        let value = self.value.take();
        if !self.process.is_current() {
            std::mem::forget(value);
        } else if let Some(_delay) = delay_exit() {
            drop(value);
        } else {
            let address = Box::into_raw(Box::new(value)).expose_provenance();
            _ = ABANDONED.lock().map(|mut abandoned| abandoned.push(address));
        }
    }
}
