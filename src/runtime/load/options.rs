//! What a caller may choose when it compiles a program or loads a blob.

use bytes::Bytes;

use crate::ir::Grid;
use crate::runtime::{ProgressCallback, Weights};

#[derive(Clone, Default)]
pub struct CompileOptions {
    /// The function to compile. By default it is `main`, or the only public one.
    pub entry: Option<String>,
    /// Parameters, and the names in `weights` that they are bound to. Callers no longer pass these.
    pub bound: Vec<(usize, String)>,
    /// Also binds each other parameter whose name is that of a tensor in `weights`.
    pub bind_by_name: bool,
    /// Else it is an error if no name matches. One of several functions may need none of their weights.
    pub may_bind_nothing: bool,
    pub weights: Option<Weights>,
    /// Kept in the blob for the host, and not read.
    pub host_options: Bytes,
    /// For a program that does not state its own.
    pub grid: Option<Grid>,
    pub progress: Option<ProgressCallback>,
}

#[derive(Clone, Default)]
pub struct LoadOptions {
    /// The function to load. By default it is `main`, or the only one.
    pub entry: Option<String>,
    /// For the bound parameters of a blob that was saved without its tensors.
    pub weights: Option<Weights>,
    pub skip_weight_check: bool,
    /// For a blob that may be forged. The weights are then always checked, and the fingerprint is computed.
    pub ignore_program_cache: bool,
    pub progress: Option<ProgressCallback>,
}

impl LoadOptions {
    /// The compiler takes constants with one digest for equal, so a forged digest must not reach it.
    pub(super) fn checks_weights(&self) -> bool {
        !self.skip_weight_check || self.ignore_program_cache
    }
}
