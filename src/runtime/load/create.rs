//! Makes executables: from a program's source, or from a blob.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use super::cache::PlanLookup;
use super::dump::Dump;
use super::fingerprint::Fingerprint;
use super::function::{Form, Function, Source};
use super::specializations::Specializations;
use super::{CompileOptions, LoadOptions};
use crate::error::{Result, ensure};
use crate::ir::{Digest, Program};
use crate::plan::Plan;
use crate::runtime::queue::contain;
use crate::runtime::{Blob, Client, Device, LoadedExecutable, LogLevel, ProgressCallback, Reuse};
use crate::stablehlo::Interface;
use crate::store::{self, Progress};

impl Client {
    /// The source is StableHLO, as bytecode or text.
    pub fn compile(
        &self,
        device: &Device,
        source: Bytes,
        options: &CompileOptions,
    ) -> Result<LoadedExecutable> {
        self.own(device)?.load(&options.progress, |progress| {
            device.compile(Source::new(source, options.host_options.clone()), options, progress)
        })
    }

    /// For a program over several devices. It is lowered once, or twice if `f64_as_f32` applies to only some.
    pub fn compile_on(
        &self,
        devices: &[&Device],
        source: Bytes,
        options: &CompileOptions,
    ) -> Result<Vec<LoadedExecutable>> {
        let (mut prepared, mut executables) = ([None, None], Vec::new());
        for device in devices {
            let prepared = &mut prepared[usize::from(device.target().f64_as_f32)];
            executables.push(self.own(device)?.load(&options.progress, |progress| {
                let (function, form) = match prepared {
                    Some(prepared) => prepared,
                    None => prepared.insert(device.prepare(
                        Source::new(source.clone(), options.host_options.clone()),
                        options,
                        progress,
                    )?),
                };
                device.instantiate(function, form, progress)
            })?);
        }
        Ok(executables)
    }

    pub fn deserialize(
        &self,
        device: &Device,
        blob: &Blob,
        options: &LoadOptions,
    ) -> Result<LoadedExecutable> {
        self.own(device)?.load(&options.progress, |progress| device.deserialize(blob, options, progress))
    }

    /// Runs a plan that was made elsewhere, whose constants are all packed. It cannot be serialized.
    pub fn load_plan(&self, device: &Device, plan: Plan) -> Result<LoadedExecutable> {
        self.own(device)?.load(&None, |_| device.load_plan(plan))
    }

    fn own<'a>(&self, device: &'a Device) -> Result<&'a Device> {
        ensure!(self.devices().contains(device), InvalidArgument, "{device} belongs to another client");
        Ok(device)
    }
}

impl Device {
    /// Makes an executable on the client's compile threads, whose stacks are large enough.
    pub(super) fn load(
        &self,
        callback: &Option<ProgressCallback>,
        make: impl FnOnce(&Progress) -> Result<LoadedExecutable> + Send,
    ) -> Result<LoadedExecutable> {
        let (start, progress) = (Instant::now(), Progress::new(callback.clone()));
        let executable = self.core.usable()?.compile_pool.install(|| contain(|| make(&progress)))?;
        progress.reach(1.0)?;
        let (name, report, time) = (executable.name(), executable.load_report(), start.elapsed());
        self.settings()
            .log(LogLevel::Info, format_args!("loaded {name} in {time:.1?}; saved plan {}", report.plan));
        self.settings().log(LogLevel::Debug, format_args!("{:?}\n{report}", executable.footprint()));
        Ok(executable)
    }

    pub(super) fn compile(
        &self,
        source: Source,
        options: &CompileOptions,
        progress: &Progress,
    ) -> Result<LoadedExecutable> {
        let (function, form) = self.prepare(source, options, progress)?;
        self.instantiate(&function, &form, progress)
    }

    fn prepare(
        &self,
        source: Source,
        options: &CompileOptions,
        progress: &Progress,
    ) -> Result<(Arc<Function>, Form)> {
        let source = Source { f64_as_f32: self.target().f64_as_f32, ..source };
        let (function, form) = Function::new(source, options, progress)?;
        self.warn_of_f64(&function.source, &function.interface.name)?;
        if let Form::Static(Program { name, warnings, .. }, _) = &form {
            warnings.iter().for_each(|warning| {
                self.settings().log(LogLevel::Warning, format_args!("in {name}, {warning}"))
            });
        }
        Ok((function.into(), form))
    }

    fn instantiate(
        &self,
        function: &Arc<Function>,
        form: &Form,
        progress: &Progress,
    ) -> Result<LoadedExecutable> {
        let tensors = Reuse::no("the program was compiled from its source");
        match form {
            Form::Static(program, digest) => {
                let found = self.plan_for(&function.source, program, digest, progress)?;
                LoadedExecutable::with_plan(
                    self,
                    function.clone(),
                    found,
                    &program.literals(),
                    tensors,
                    progress,
                )
            }
            Form::Dynamic(module) => {
                let (sizes, plan) =
                    (Specializations::new(module.clone()), Reuse::no("each size is compiled when it is met"));
                LoadedExecutable::with_unknown_sizes(self, function.clone(), sizes, plan, tensors, progress)
            }
        }
    }

    pub(super) fn warn_of_f64(&self, source: &Source, name: &str) -> Result<()> {
        if source.loses_precision()? {
            let warning = format_args!("{name} computes its f64 in f32, since {self} has no f64");
            self.settings().log(LogLevel::Warning, warning);
        }
        Ok(())
    }

    /// `program` was lowered from `source`, and `digest` is its own.
    pub(super) fn plan_for(
        &self,
        source: &Source,
        program: &Program,
        digest: &Digest,
        progress: &Progress,
    ) -> Result<PlanLookup> {
        if source.is_original {
            Dump::new(self.settings(), &program.name, digest).inspect(|dump| dump.source(&source.bytes));
        }
        // Unchecked constants may not be what the digest says, so their plan stays out of the caches.
        match source.constants.iter().any(|constant| constant.is_unchecked()) {
            true => self.compile_afresh(program, digest, "the blob's constants were not checked", progress),
            false => self.find_or_compile(program, digest, progress),
        }
    }

    pub(super) fn load_plan(&self, plan: Plan) -> Result<LoadedExecutable> {
        let (progress, unused) = (Progress::default(), Reuse::no("the plan was given"));
        let interface = Interface {
            name: String::new(),
            entry: String::new(),
            signature: plan.signature.clone(),
            parameter_names: vec![None; plan.signature.parameters.len()],
            result_names: vec![None; plan.signature.results.len()],
        };
        let fingerprint = Fingerprint::new(store::digest_of(&plan), &[]);
        let function =
            Arc::new(Function { source: Source::default(), interface, bindings: Vec::new(), fingerprint });
        let compiled = self.build(plan, &[], &progress)?.0;
        let found = PlanLookup { compiled, plan: unused.clone(), driver_cache: unused.clone() };
        LoadedExecutable::with_plan(self, function, found, &[], unused, &progress)
    }
}
