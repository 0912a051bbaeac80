//! Loads one function of a blob, with as much of its program cache as suits the device.

use std::sync::Arc;

use super::binding::check_bindings;
use super::cache::PlanLookup;
use super::fingerprint::Fingerprint;
use super::function::{Form, Function, Source, parameter_types};
use super::specializations::{MAX_SPECIALIZATIONS, Specializations};
use super::stages::HASHING;
use super::{CompileOptions, LoadOptions};
use crate::error::{Code, Result, ensure};
use crate::ir::{Literal, Signature, TensorType};
use crate::plan::{Constant, Plan};
use crate::runtime::{Blob, Device, LoadedExecutable, LogLevel, Reuse};
use crate::stablehlo::{self, Interface, Module};
use crate::store::Progress;
use crate::store::manifest::{Manifest, ProgramCache};

impl Device {
    pub(super) fn deserialize(
        &self,
        blob: &Blob,
        options: &LoadOptions,
        progress: &Progress,
    ) -> Result<LoadedExecutable> {
        progress.check()?;
        match blob.function(options.entry.as_deref()) {
            Ok(function) => self.load_function(&function, options, progress),
            // A blob holds its whole program, whose other functions can be compiled if they need no bindings.
            Err(cause) if cause.code == Code::NotFound && is_plain_program(blob) => {
                let stage = progress.stage(HASHING, blob.tensor_bytes());
                let source = Source::of(blob, blob.constants(options.checks_weights(), &stage)?)?;
                self.compile(
                    source,
                    &CompileOptions { entry: options.entry.clone(), ..Default::default() },
                    progress,
                )
            }
            Err(cause) => Err(cause),
        }
    }

    fn load_function(
        &self,
        blob: &Blob,
        options: &LoadOptions,
        progress: &Progress,
    ) -> Result<LoadedExecutable> {
        let (check, stage) = (options.checks_weights(), progress.stage(HASHING, blob.tensor_bytes()));
        let mut source = Source::of(blob, blob.constants(check, &stage)?)?;
        source.f64_as_f32 = self.target().f64_as_f32;
        self.warn_of_f64(&source, &blob.manifest().name)?;
        let bindings = blob.bindings(options.weights.as_ref(), check, &stage)?;
        if options.weights.is_some() && bindings.is_empty() {
            self.settings().log(
                LogLevel::Warning,
                format_args!("the blob binds no weights, so the supplied ones are not used"),
            );
        }
        let tensors = tensor_use(blob, source.constants.len() + bindings.len(), check);
        let mut fingerprint = Fingerprint::saved(blob, &bindings)?;

        let saved = match self.restore_from(blob, blob.manifest().program_cache.as_ref(), options, progress) {
            // Then the program need not even be read.
            Ok(found) if has_all_constants(&found.compiled.plan, &source.constants) => {
                let interface = interface_of_plan(blob, &found.compiled.plan.signature);
                let (literals, function) =
                    (source.constants.clone(), Function { source, interface, bindings, fingerprint });
                return LoadedExecutable::with_plan(
                    self,
                    function.into(),
                    found,
                    &literals,
                    tensors,
                    progress,
                );
            }
            saved => saved,
        };
        let module = source.read()?;
        let interface = saved_interface(blob, &module)?;
        check_bindings(&interface.signature, &bindings)?;
        let form = source.form(module, &interface.signature)?;
        if options.ignore_program_cache {
            fingerprint = Fingerprint::new(source.digest(&form, &interface.signature)?, &bindings);
        }
        let function = Arc::new(Function { source, interface, bindings, fingerprint });
        match form {
            Form::Static(program, digest) => {
                let found = saved.or_else(|reason| {
                    let mut found = self.plan_for(&function.source, &program, &digest, progress)?;
                    found.plan.reason = format!("{} (not from the blob: {reason})", found.plan.reason);
                    Result::Ok(found)
                })?;
                LoadedExecutable::with_plan(self, function, found, &program.literals(), tensors, progress)
            }
            Form::Dynamic(module) => {
                let sizes = Specializations::new(module);
                let plan = self.restore_sizes(blob, &function, &sizes, options, &tensors, progress)?;
                LoadedExecutable::with_unknown_sizes(self, function, sizes, plan, tensors, progress)
            }
        }
    }

    /// Adds the blob's specializations to `sizes`, and says whether any could be used.
    fn restore_sizes(
        &self,
        blob: &Blob,
        function: &Arc<Function>,
        sizes: &Specializations,
        options: &LoadOptions,
        tensors: &Reuse,
        progress: &Progress,
    ) -> Result<Reuse> {
        let (mut count, mut reason) = (0, "the blob holds no compiled size".to_owned());
        for cache in blob.manifest().specializations.iter().take(MAX_SPECIALIZATIONS).rev() {
            let found = match self.restore_from(blob, Some(cache), options, progress) {
                Ok(found) => found,
                Err(cause) => {
                    reason = cause;
                    continue;
                }
            };
            let (source, plan) = (&function.source, &found.compiled.plan);
            let literals = match has_all_constants(plan, &source.constants) {
                true => source.constants.clone(),
                false => source.lower(&sizes.module, &parameter_types(&plan.signature))?.literals(),
            };
            sizes.add(LoadedExecutable::with_plan(
                self,
                function.clone(),
                found,
                &literals,
                tensors.clone(),
                progress,
            )?);
            count += 1;
        }
        Ok(if count == 0 {
            Reuse::no(reason)
        } else {
            Reuse::yes(format!("from the blob, for {count} sets of sizes"))
        })
    }

    /// An error says why the cache cannot be used.
    fn restore_from(
        &self,
        blob: &Blob,
        cache: Option<&ProgramCache>,
        options: &LoadOptions,
        progress: &Progress,
    ) -> Result<PlanLookup, String> {
        if options.ignore_program_cache {
            return Err("the load options say to ignore the blob's program cache".into());
        }
        let cache = cache.ok_or("the blob was saved without its program cache")?;
        self.restore(blob.plan(cache, self.target())?, blob.driver_cache(cache), "from the blob", progress)
    }
}

/// The interface of a blob's function in its own module, with the sizes that were fixed when it was saved.
pub(super) fn saved_interface(blob: &Blob, module: &Module) -> Result<Interface> {
    let Manifest { name, entry, symbol, parameters, .. } = blob.manifest();
    let mut interface =
        stablehlo::interface(module, Some(symbol.as_str()).filter(|symbol| !symbol.is_empty()))?;
    for (port, saved) in interface.signature.parameters.iter_mut().zip(parameters) {
        let ty = TensorType { dims: saved.dims.iter().map(|&size| size as usize).collect(), ..port.ty };
        ensure!(
            port.ty.admits(&ty),
            DataLoss,
            "the blob's manifest gives {ty} for a parameter of {}",
            port.ty
        );
        port.ty = ty;
    }
    interface.name.clone_from(name);
    if !entry.is_empty() {
        interface.entry.clone_from(entry);
    }
    Ok(interface)
}

fn interface_of_plan(blob: &Blob, signature: &Signature) -> Interface {
    let manifest = blob.manifest();
    let named = |name: Option<&String>| name.filter(|name| !name.is_empty()).cloned();
    let parameter_name = |index: usize| named(manifest.parameters.get(index).map(|it| &it.name));
    Interface {
        name: manifest.name.clone(),
        entry: blob.entry().to_owned(),
        signature: signature.clone(),
        parameter_names: (0..signature.parameters.len()).map(parameter_name).collect(),
        result_names: (0..signature.results.len())
            .map(|index| named(manifest.result_names.get(index)))
            .collect(),
    }
}

fn is_plain_program(blob: &Blob) -> bool {
    blob.functions().count() == 1 && blob.manifest().bindings.is_empty()
}

fn tensor_use(blob: &Blob, count: usize, is_checked: bool) -> Reuse {
    let checked = if is_checked { "checked" } else { "not checked" };
    match blob.parts().tensors {
        true => Reuse::yes(format!("{count} from the blob, {checked}")),
        false => Reuse::no(format!("the blob was saved without them; {count} were supplied, {checked}")),
    }
}

fn has_all_constants(plan: &Plan, literals: &[Literal]) -> bool {
    let known: rustc_hash::FxHashSet<_> = literals.iter().map(Literal::digest).collect();
    plan.constants.iter().all(|constant| match constant {
        Constant::Packed(_) => true,
        Constant::External { digest, .. } => known.contains(digest),
    })
}
