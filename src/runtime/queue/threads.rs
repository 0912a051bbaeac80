//! A client's own threads: starting them, knowing one, and keeping a panic from ending it.

use std::cell::Cell;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{self, JoinHandle};

use crate::error::{Error, Result, error};

/// Readers and compiler passes recurse, and so may a host's callback. Untouched pages cost nothing.
const STACK_BYTES: usize = 64 << 20;
const MAX_COMPILE_THREADS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Host,
    /// One of ours, which must not wait for room in a queue that it may be the one to empty.
    Internal,
    /// One of ours that runs programs with host callbacks.
    Callbacks,
}

thread_local! {
    static ROLE: Cell<Role> = const { Cell::new(Role::Host) };
}

impl Role {
    pub fn current() -> Self {
        ROLE.get()
    }
}

#[derive(Default)]
pub struct Threads(Vec<JoinHandle<()>>);

impl Threads {
    pub fn spawn(&mut self, name: &str, role: Role, body: impl FnOnce() + Send + 'static) -> Result<()> {
        self.start(name, role, body).map_err(cannot_start)
    }

    /// Its threads end when it is dropped.
    pub fn compile_pool(&mut self) -> Result<rayon::ThreadPool> {
        rayon::ThreadPoolBuilder::new()
            .num_threads(thread::available_parallelism().map_or(1, usize::from).min(MAX_COMPILE_THREADS))
            .spawn_handler(|worker| self.start("compile", Role::Internal, || worker.run()))
            .build()
            .map_err(cannot_start)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn join(self) {
        self.0.into_iter().for_each(|thread| _ = thread.join());
    }

    fn start(&mut self, name: &str, role: Role, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let builder = thread::Builder::new().name(format!("vkpjrt-{name}")).stack_size(STACK_BYTES);
        self.0.push(builder.spawn(move || {
            ROLE.set(role);
            body();
        })?);
        Ok(())
    }
}

fn cannot_start(cause: impl std::fmt::Display) -> Error {
    error!(ResourceExhausted, "cannot start a thread: {cause}")
}

/// Turns a panic into an error.
pub fn contain<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(error!(Internal, "internal error: {}", message.unwrap_or("a panic with no message")))
    })
}
