//! Turns a program's source or a blob into a loaded executable: finds or compiles its plan, builds its
//! pipelines, and puts its weights on the device.
//!
//! Start at `create`. It reads a `function`, whose plan comes from the `cache` or from `compile`, and becomes
//! `compiled` once it has its pipelines. A blob comes in through `deserialize`.

mod binding;
mod cache;
mod compile;
mod compiled;
mod create;
mod deserialize;
mod dump;
mod fingerprint;
mod function;
mod names;
mod offline;
mod options;
mod outlines;
mod specializations;
mod stages;
mod tune;
mod weights;

pub use names::match_names;
pub use offline::{Unloaded, blob_from_source, blob_interface, source_entries};
pub use options::{CompileOptions, LoadOptions};

pub(super) use binding::{check_bindings, label};
pub(super) use cache::{MemoryCache, PlanLookup};
pub(super) use compiled::Compiled;
pub(super) use function::Function;
pub(super) use specializations::Specializations;
pub(super) use weights::{ParameterSource, Placer, SharedTensor, TensorKey};
