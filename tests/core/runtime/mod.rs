//! The safe core, tested through its Rust interface on a real driver.

// Wine has no validation layer.
#[cfg(unix)]
mod assisted;
mod blobs;
mod budget;
mod buffers;
mod collectives;
mod common;
mod damaged;
mod discrete;
mod disguise;
mod disk_cache;
#[cfg(target_os = "linux")]
mod drivers;
mod entries;
mod faults;
mod fingerprints;
mod forgery;
mod gates;
mod handmade;
mod incoherent;
mod incomplete;
mod large_arrays;
mod lifetime;
#[cfg(target_os = "linux")]
mod linux;
mod ordering;
mod packed;
mod plans;
mod profiles;
mod queues;
mod refusals;
mod renderer;
mod rewriting;
mod settings;
mod sharing;
mod sizes;
mod small_heap;
mod spy;
mod tuning;
mod watchdog;
