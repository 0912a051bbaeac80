//! Makes executables: from a program's source, or from a blob.

use std::time::Instant;

use bytes::Bytes;
use rayon::prelude::*;

use super::dump::Dump;
use super::library::PlanLookup;
use crate::error::{Result, ensure, error};
use crate::ir::{Literal, Signature};
use crate::plan::{Constant, Plan};
use crate::runtime::handles::{ExecutableParts, SourceProgram};
use crate::runtime::queue::contain;
use crate::runtime::{Blob, Client, Device, LoadedExecutable, LogLevel, Use, Weights};
use crate::stablehlo;
use crate::store::{self, BoundWeight};

#[derive(Clone, Default)]
pub struct CompileOptions {
    /// Parameters, and the names in `weights` that they are bound to. Callers no longer pass these.
    pub bound: Vec<(usize, String)>,
    pub weights: Option<Weights>,
    /// Kept in the blob for the host, and not read.
    pub host_options: Bytes,
}

#[derive(Clone, Default)]
pub struct LoadOptions {
    /// For the bound parameters of a blob that was saved without its tensors.
    pub weights: Option<Weights>,
    pub skip_weight_check: bool,
    /// For a blob that may be forged. The weights are then always checked, and the fingerprint is computed.
    pub ignore_program_cache: bool,
}

impl Client {
    /// The source is StableHLO, as bytecode or text.
    pub fn compile(
        &self,
        device: &Device,
        source: Bytes,
        options: &CompileOptions,
    ) -> Result<LoadedExecutable> {
        self.load(device, || {
            let host_options = options.host_options.clone();
            let origin = SourceProgram { source, is_original: true, constants: Vec::new(), host_options };
            let program = stablehlo::lower(&origin.read()?)?;
            let bindings = bind(options, &program.signature)?;
            let digest = program.digest();
            Dump::new(device.settings(), &program.name, &digest).inspect(|dump| dump.source(&origin.source));
            Ok(ExecutableParts {
                found: device.find_or_compile(&program, &digest)?,
                fingerprint: store::fingerprint(&digest, &bindings),
                literals: program.literals(),
                name: program.name,
                tensors: Use::no("the program was compiled from its source"),
                bindings,
                origin,
            })
        })
    }

    pub fn deserialize(
        &self,
        device: &Device,
        blob: &Blob,
        options: &LoadOptions,
    ) -> Result<LoadedExecutable> {
        self.load(device, || read_blob(device, blob, options))
    }

    /// Runs a plan that was made elsewhere, whose constants are all packed. It cannot be serialized.
    pub fn load_plan(&self, device: &Device, plan: Plan) -> Result<LoadedExecutable> {
        self.load(device, || device.parts_for(plan))
    }

    fn load(
        &self,
        device: &Device,
        prepare: impl FnOnce() -> Result<ExecutableParts> + Send,
    ) -> Result<LoadedExecutable> {
        ensure!(self.devices().contains(device), InvalidArgument, "{device} belongs to another client");
        let start = Instant::now();
        let pool = &device.core.usable()?.compile_pool;
        let executable = pool.install(|| contain(|| LoadedExecutable::new(device, prepare()?)))?;
        let (name, report, time) = (executable.name(), executable.load_report(), start.elapsed());
        device
            .settings()
            .log(LogLevel::Info, format_args!("loaded {name} in {time:.1?}; saved plan {}", report.plan));
        device.settings().log(LogLevel::Debug, format_args!("{:?}\n{report}", executable.footprint()));
        Ok(executable)
    }
}

impl Device {
    pub(in crate::runtime) fn parts_for(&self, plan: Plan) -> Result<ExecutableParts> {
        let (fingerprint, unused) = (store::digest_of(&plan), Use::no("the plan was given"));
        let found = PlanLookup {
            compiled: self.build(plan, &[])?.0,
            plan: unused.clone(),
            driver_cache: unused.clone(),
        };
        let (name, origin, literals, bindings) = Default::default();
        Ok(ExecutableParts { name, fingerprint, origin, found, literals, bindings, tensors: unused })
    }
}

fn bind(options: &CompileOptions, signature: &Signature) -> Result<Vec<BoundWeight>> {
    let bind = |&(parameter, ref name): &(usize, String)| {
        let count = signature.parameters.len();
        let port = signature.parameters.get(parameter);
        let port = port
            .ok_or_else(|| error!(InvalidArgument, "cannot bind parameter {parameter}: there are {count}"))?;
        let weights = options.weights.as_ref();
        let weights =
            weights.ok_or_else(|| error!(InvalidArgument, "no weights were given to bind {name:?} from"))?;
        let (ty, tensor) = weights.tensor(name)?;
        ensure!(ty == port.ty, InvalidArgument, "parameter {parameter} is {}, but {name:?} is {ty}", port.ty);
        // Hashed here, where it is parallel.
        tensor.digest();
        Ok(BoundWeight { parameter, name: name.clone(), tensor })
    };
    let mut bindings = options.bound.par_iter().map(bind).collect::<Result<Vec<_>>>()?;
    bindings.sort_by_key(|binding| binding.parameter);
    Ok(bindings)
}

fn read_blob(device: &Device, blob: &Blob, options: &LoadOptions) -> Result<ExecutableParts> {
    // The compiler takes constants with one digest for equal, so a forged digest must not reach it.
    let check = !options.skip_weight_check || options.ignore_program_cache;
    let (source, host_options) = (blob.program()?, blob.host_options().clone());
    let origin =
        SourceProgram { source, is_original: false, constants: blob.constants(check)?, host_options };
    let bindings = blob.bindings(options.weights.as_ref(), check)?;

    let mut fingerprint = blob.fingerprint()?;
    let saved = match options.ignore_program_cache {
        true => Err("the load options say to ignore the blob's program cache".to_owned()),
        false => blob
            .plan(device.target())
            .and_then(|plan| device.restore(plan, blob.driver_cache(), "from the blob")),
    };
    let (found, literals) = match saved {
        Ok(found) if has_all_constants(&found.compiled.plan, &origin.constants) => {
            (found, origin.constants.clone())
        }
        saved => {
            let program = stablehlo::lower(&origin.read()?)?;
            let found = saved.or_else(|reason| {
                let digest = program.digest();
                if options.ignore_program_cache {
                    fingerprint = store::fingerprint(&digest, &bindings);
                }
                // Unchecked constants may not be what the digest says, so their plan stays out of the caches.
                if !check && !origin.constants.is_empty() {
                    return device.compile_afresh(&program, &digest, &reason);
                }
                let mut found = device.find_or_compile(&program, &digest)?;
                found.plan.reason = format!("{} (not from the blob: {reason})", found.plan.reason);
                Ok(found)
            })?;
            (found, program.literals())
        }
    };
    let (count, checked) =
        (origin.constants.len() + bindings.len(), if check { "checked" } else { "not checked" });
    let tensors = match blob.parts().tensors {
        true => Use::yes(format!("{count} from the blob, {checked}")),
        false => Use::no(format!("the blob was saved without them; {count} were supplied, {checked}")),
    };
    let name = blob.manifest().name.clone();
    Ok(ExecutableParts { name, fingerprint, origin, found, literals, bindings, tensors })
}

/// If so, the program need not even be read.
fn has_all_constants(plan: &Plan, literals: &[Literal]) -> bool {
    let known: rustc_hash::FxHashSet<_> = literals.iter().map(Literal::digest).collect();
    plan.constants.iter().all(|constant| match constant {
        Constant::Packed(_) => true,
        Constant::External { digest, .. } => known.contains(digest),
    })
}
