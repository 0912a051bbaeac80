//! The safe core, tested through its Rust interface on a real driver.

mod assisted;
mod blobs;
mod budget;
mod buffers;
mod common;
mod damaged;
mod discrete;
mod disguise;
mod disk_cache;
mod drivers;
mod faults;
mod fingerprints;
mod forgery;
mod handmade;
mod incoherent;
mod incomplete;
mod lifetime;
mod ordering;
mod plans;
mod profiles;
mod queues;
mod settings;
mod small_heap;
mod spy;
mod tuning;
mod watchdog;
