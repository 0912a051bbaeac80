//! What can be done with programs and blobs on a machine that has no Vulkan device.

use bytes::Bytes;

use super::CompileOptions;
use super::binding::without_bound;
use super::deserialize::saved_interface;
use super::function::{Form, Function, Source};
use super::stages::HASHING;
use crate::compiler::{self, Feedback};
use crate::error::{Result, ensure};
use crate::runtime::queue::{Threads, contain};
use crate::runtime::{Blob, Footprint, Parts};
use crate::stablehlo::{self, Interface};
use crate::store::{ProgramCache, Progress};
use crate::target::Target;

/// The blob that compiling and serializing would give.
pub fn blob_from_source(source: Bytes, options: &CompileOptions, parts: Parts) -> Result<Blob> {
    ensure!(
        !parts.program_cache,
        InvalidArgument,
        "a program cache needs a device: compile, and then serialize"
    );
    let progress = Progress::new(options.progress.clone());
    let blob = on_compile_threads(|| {
        let source = Source::new(source, options.host_options.clone());
        let (function, form) = Function::new(source, options, &progress)?;
        let signature = match &form {
            Form::Static(program, _) => &program.signature,
            Form::Dynamic(_) => &function.interface.signature,
        };
        function.to_blob(signature, parts.tensors, Vec::new())
    })?;
    progress.reach(1.0).map(|()| blob)
}

/// A program that was compiled for a device which need not be there.
pub struct Unloaded {
    /// Its program cache serves a device that has just the target that it was compiled for.
    pub blob: Blob,
    pub interface: Interface,
    pub footprint: Footprint,
}

impl Unloaded {
    pub fn compile(source: Bytes, options: &CompileOptions, target: &Target) -> Result<Self> {
        on_compile_threads(|| {
            let mut source = Source::new(source, options.host_options.clone());
            source.f64_as_f32 = target.f64_as_f32;
            let (function, form) = Function::new(source, options, &Progress::default())?;
            let plan = match &form {
                Form::Static(program, _) => {
                    Some(compiler::compile(program, target, &Feedback::default(), &mut |_, _| Ok(()))?)
                }
                Form::Dynamic(_) => None,
            };
            let signature = plan.as_ref().map_or(&function.interface.signature, |plan| &plan.signature);
            let caches = plan.iter().map(|plan| ProgramCache { target, plan, driver: None }).collect();
            Ok(Self {
                blob: function.to_blob(signature, true, caches)?,
                interface: function.visible(signature),
                footprint: plan.as_ref().map(Footprint::of).unwrap_or_default(),
            })
        })
    }
}

/// The public functions of a program's source.
pub fn source_entries(source: Bytes) -> Result<Vec<String>> {
    on_compile_threads(|| {
        let module = Source::new(source, Bytes::new()).read()?;
        Ok(stablehlo::entries(&module)?.into_iter().map(String::from).collect())
    })
}

/// What the callers of a blob's function see. The weights are not read.
pub fn blob_interface(blob: &Blob) -> Result<Interface> {
    on_compile_threads(|| {
        let constants = blob.constants(false, &Progress::default().stage(HASHING, 0))?;
        let whole = saved_interface(blob, &Source::of(blob, constants)?.read()?)?;
        let mut bound: Vec<_> = blob.manifest().bindings.iter().map(|it| it.parameter as usize).collect();
        bound.sort();
        bound.dedup();
        Ok(without_bound(&whole, &whole.signature, &bound))
    })
}

/// The readers need their large stacks. The threads have ended when this returns.
fn on_compile_threads<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let mut threads = Threads::default();
    let outcome = threads.compile_pool().and_then(|pool| pool.install(|| contain(work)));
    threads.join();
    outcome
}
