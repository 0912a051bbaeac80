//! Specializes a function with unknown sizes for the arguments that it meets, and keeps the recent results.
//!
//! A specialization is an ordinary executable. It shares the function's fingerprint and its tensors on the device.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::function::parameter_types;
use crate::error::Result;
use crate::ir::TensorType;
use crate::runtime::{Buffer, LoadedExecutable, ProgressCallback};
use crate::stablehlo::Module;

/// How many specializations an executable keeps. The least recently used one goes first.
pub const MAX_SPECIALIZATIONS: usize = 64;

pub struct Specializations {
    pub(super) module: Module,
    /// The most recently used comes first.
    recent: Mutex<VecDeque<Arc<Specialization>>>,
}

struct Specialization {
    /// Without the bound parameters.
    arguments: Vec<TensorType>,
    executable: OnceLock<LoadedExecutable>,
    /// Threads that meet a new size together compile it once.
    compiling: Mutex<()>,
}

impl LoadedExecutable {
    /// The executable for arguments of these types, whose own types are all known. It is this one if they were.
    pub fn specialize(&self, arguments: &[TensorType], progress: &Option<ProgressCallback>) -> Result<Self> {
        let arguments = self.fit(arguments.iter())?;
        let Some(sizes) = self.0.usable()?.specializations() else { return Ok(self.clone()) };
        sizes.get_or_compile(&arguments, || self.compile_for(sizes, &arguments, progress))
    }

    /// `None` if the sizes are known, so that this executable runs the arguments itself.
    pub(in crate::runtime) fn specialized_for(&self, arguments: &[Buffer]) -> Result<Option<Self>> {
        let Some(sizes) = self.0.usable()?.specializations() else { return Ok(None) };
        let arguments = self.fit(arguments.iter().map(Buffer::ty))?;
        sizes.get_or_compile(&arguments, || self.compile_for(sizes, &arguments, &None)).map(Some)
    }

    /// The parameters' types once they have met arguments of these types.
    fn fit<'a>(
        &'a self,
        arguments: impl ExactSizeIterator<Item = &'a TensorType>,
    ) -> Result<Vec<&'a TensorType>> {
        self.check_argument_count(arguments.len())?;
        let fit = |(index, argument)| {
            self.check_argument_type(index, argument).map_err(|cause| self.blame_argument(index, cause))?;
            let declared = &self.signature().parameters[index].ty;
            Ok(if declared.is_static() { declared } else { argument })
        };
        arguments.enumerate().map(fit).collect()
    }

    fn compile_for(
        &self,
        sizes: &Specializations,
        arguments: &[&TensorType],
        progress: &Option<ProgressCallback>,
    ) -> Result<Self> {
        let (device, function) = (self.device(), &self.0.function);
        let mut types = parameter_types(&function.interface.signature);
        let is_bound =
            |parameter| function.bindings.binary_search_by_key(&parameter, |it| it.parameter).is_ok();
        let unbound = types.iter_mut().enumerate().filter(|&(parameter, _)| !is_bound(parameter));
        unbound.zip(arguments).for_each(|((_, ty), argument)| ty.clone_from(argument));
        device.load(progress, |progress| {
            progress.check()?;
            let program = function.source.lower(&sizes.module, &types)?;
            let found = device.plan_for(&function.source, &program, &program.digest(), progress)?;
            let tensors = self.load_report().tensors.clone();
            Self::with_plan(device, function.clone(), found, &program.literals(), tensors, progress)
        })
    }
}

impl Specializations {
    pub(super) fn new(module: Module) -> Self {
        Self { module, recent: Mutex::default() }
    }

    /// The most recently used comes first.
    pub fn executables(&self) -> Vec<LoadedExecutable> {
        self.recent.lock().iter().filter_map(|it| it.executable.get().cloned()).collect()
    }

    pub(super) fn add(&self, executable: LoadedExecutable) {
        let arguments: Vec<_> = executable.signature().parameters.iter().map(|port| &port.ty).collect();
        self.touch(&arguments).executable.get_or_init(|| executable.clone());
    }

    fn get_or_compile(
        &self,
        arguments: &[&TensorType],
        compile: impl FnOnce() -> Result<LoadedExecutable>,
    ) -> Result<LoadedExecutable> {
        let wanted = self.touch(arguments);
        let _turn = wanted.compiling.lock();
        if let Some(executable) = wanted.executable.get() {
            return Ok(executable.clone());
        }
        let compiled = compile().map(|executable| wanted.executable.get_or_init(|| executable).clone());
        let mut recent = self.recent.lock();
        // Sizes that fail take no room, so they push out none that work.
        recent.retain(|it| !Arc::ptr_eq(it, &wanted));
        if compiled.is_ok() {
            recent.push_front(wanted.clone());
        }
        let kept = recent.len().min(MAX_SPECIALIZATIONS);
        let evicted = recent.split_off(kept);
        drop((recent, evicted));
        compiled
    }

    /// Finds or adds the entry, and makes it the most recently used.
    fn touch(&self, arguments: &[&TensorType]) -> Arc<Specialization> {
        let mut recent = self.recent.lock();
        let known = recent.iter().position(|it| it.arguments.iter().eq(arguments.iter().copied()));
        let entry = known.and_then(|position| recent.remove(position)).unwrap_or_else(|| {
            let arguments = arguments.iter().copied().cloned().collect();
            Arc::new(Specialization { arguments, executable: OnceLock::new(), compiling: Mutex::default() })
        });
        recent.push_front(entry.clone());
        entry
    }
}
