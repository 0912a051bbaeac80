//! Runs hooks when the process exits, before a driver's own destructors pull its state from under it.
//!
//! Exit handlers run latest first, and on Unix a driver adds some as it works. So ours is added again from
//! the destructor of a thread's local, which `exit` runs before any handler. On Windows a driver's
//! destructors run when its DLL is detached, which is after every handler.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, Weak};
use std::time::Duration;

use parking_lot::{RwLock, RwLockReadGuard};

use super::{Process, family};

/// Threads that merely end add the handler too, and the C library never frees one.
const MAX_HANDLERS: u32 = 10_000;
/// A thread that delays the exit may be waiting for a host's callback that never returns.
const MAX_DELAY: Duration = Duration::from_secs(5);

pub trait BeforeExit: Send + Sync {
    /// May be called more than once.
    fn before_exit(&self);
}

static HOOKS: Mutex<Vec<Weak<dyn BeforeExit>>> = Mutex::new(Vec::new());
static OWNER: OnceLock<Process> = OnceLock::new();
static IS_EXITING: AtomicBool = AtomicBool::new(false);
static DELAYS: RwLock<()> = RwLock::new(());

pub fn at_exit(hook: Weak<dyn BeforeExit>) {
    // In a forked child the lock may be held for ever.
    if OWNER.get_or_init(Process::current).is_current()
        && let Ok(mut hooks) = HOOKS.lock()
    {
        hooks.retain(|hook| hook.strong_count() > 0);
        hooks.push(hook);
    }
    add_handler();
    watch_thread();
}

/// Makes the hooks run first if it is this thread that exits.
pub fn watch_thread() {
    struct Watch;
    impl Drop for Watch {
        fn drop(&mut self) {
            add_handler();
        }
    }
    thread_local!(static WATCH: Watch = const { Watch });
    if cfg!(unix) {
        _ = WATCH.try_with(|_| ());
    }
}

/// Keeps the driver's destructors from running while it is held. `None` if it is too late for that.
pub(super) fn delay_exit() -> Option<RwLockReadGuard<'static, ()>> {
    Some(DELAYS.read_recursive()).filter(|_| !IS_EXITING.load(Relaxed))
}

fn add_handler() {
    static ADDED: AtomicU32 = AtomicU32::new(0);
    if ADDED.fetch_add(1, Relaxed) < MAX_HANDLERS {
        family::add_exit_handler(run_hooks);
    }
}

extern "C" fn run_hooks() {
    if OWNER.get().is_some_and(|owner| owner.is_current()) {
        let is_first = !IS_EXITING.swap(true, Relaxed);
        let hooks = HOOKS.lock().map(|hooks| hooks.clone()).unwrap_or_default();
        hooks.iter().filter_map(Weak::upgrade).for_each(|hook| hook.before_exit());
        if is_first {
            drop(DELAYS.try_write_for(MAX_DELAY));
        }
    }
}
