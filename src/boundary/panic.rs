//! Keeps a panic from reaching C, or from printing in the host's process.

use std::cell::Cell;
use std::panic::{self, PanicHookInfo};
use std::sync::OnceLock;

use crate::error::Result;
use crate::runtime::contain;

/// Runs the body of an exported function, and turns a panic into an error without printing it.
pub fn guard<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    OTHER_HOOK.get_or_init(install_hook);
    let was_guarded = GUARDED.replace(true);
    let outcome = contain(body);
    GUARDED.set(was_guarded);
    outcome
}

type Hook = Box<dyn Fn(&PanicHookInfo<'_>) + Send + Sync>;

/// The hook that was there before ours. It still gets every panic that is not the library's.
static OTHER_HOOK: OnceLock<Hook> = OnceLock::new();

thread_local! {
    static GUARDED: Cell<bool> = const { Cell::new(false) };
}

fn install_hook() -> Hook {
    let other = panic::take_hook();
    panic::set_hook(Box::new(|info| {
        let is_ours =
            GUARDED.get() || std::thread::current().name().is_some_and(|name| name.starts_with("vkpjrt-"));
        if let (false, Some(other)) = (is_ours, OTHER_HOOK.get()) {
            other(info);
        }
    }));
    other
}
