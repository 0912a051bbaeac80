//! Tells a caller how far a compile or a load has come, and lets it cancel.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::error::{Result, ensure};

/// Takes the fraction that is done, and returns whether to go on. Its calls never overlap.
pub type ProgressCallback = Arc<dyn Fn(f64) -> bool + Send + Sync>;

/// The fraction never falls, and a cancellation lasts.
#[derive(Default)]
pub struct Progress {
    callback: Option<ProgressCallback>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    fraction: f64,
    is_cancelled: bool,
}

/// One part of the work, which any thread may advance.
pub struct Stage<'a> {
    progress: &'a Progress,
    span: Range<f64>,
    done: AtomicU64,
    total: u64,
}

impl Progress {
    pub fn new(callback: Option<ProgressCallback>) -> Self {
        Self { callback, state: Mutex::default() }
    }

    /// `span` is its share of the whole, and `total` is in any unit.
    pub fn stage(&self, span: Range<f64>, total: u64) -> Stage<'_> {
        Stage { progress: self, span, done: AtomicU64::new(0), total }
    }

    /// Fails if the caller has cancelled.
    pub fn check(&self) -> Result<()> {
        self.reach(0.0)
    }

    pub fn reach(&self, fraction: f64) -> Result<()> {
        let Some(callback) = &self.callback else { return Ok(()) };
        let mut state = self.state.lock();
        state.fraction = state.fraction.max(fraction);
        state.is_cancelled = state.is_cancelled || !callback(state.fraction);
        ensure!(!state.is_cancelled, Cancelled, "the progress callback cancelled it");
        Ok(())
    }
}

impl Stage<'_> {
    pub fn advance(&self, amount: u64) -> Result<()> {
        let done = self.done.fetch_add(amount, Relaxed).saturating_add(amount).min(self.total);
        let Range { start, end } = self.span;
        self.progress.reach(start + (end - start) * done as f64 / self.total.max(1) as f64)
    }
}
