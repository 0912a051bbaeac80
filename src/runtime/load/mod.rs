//! Turns a program's source or a blob into a loaded executable: finds or compiles its plan, builds its
//! pipelines, and puts its weights on the device.

mod dump;
mod entry;
mod library;
mod tune;
mod weights;

pub use entry::{CompileOptions, LoadOptions};

pub(super) use library::{Compiled, Library, PlanLookup};
pub(super) use weights::{ParameterSource, constants, inputs, without_bound};
