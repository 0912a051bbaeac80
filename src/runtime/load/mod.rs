//! Turns a program's source or a blob into a loaded executable: finds or compiles its plan, builds its
//! pipelines, and puts its weights on the device.

mod binding;
mod deserialize;
mod dump;
mod entry;
mod fingerprint;
mod function;
mod library;
mod names;
mod offline;
mod options;
mod outlines;
mod sizes;
mod stages;
mod tune;
mod weights;

pub use names::match_names;
pub use offline::{Unloaded, blob_from_source, blob_interface, source_entries};
pub use options::{CompileOptions, LoadOptions};

pub(super) use binding::{check_bindings, label};
pub(super) use function::Function;
pub(super) use library::{Compiled, Library, PlanLookup};
pub(super) use sizes::Specializations;
pub(super) use weights::{ParameterSource, Placer, SharedTensor, TensorKey};
