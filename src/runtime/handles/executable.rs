//! A program that is ready to run on one device, with its weights in place.

use std::sync::Arc;

use bytes::Bytes;
use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::ir::{Digest, Literal, Signature};
use crate::os::Abandonable;
use crate::plan::{Constant, Plan};
use crate::runtime::execution::Runnable;
use crate::runtime::load::{ParameterSource, PlanLookup, constants, inputs, without_bound};
use crate::runtime::observe::Counters;
use crate::runtime::queue::contain;
use crate::runtime::{Blob, Device, Footprint, LoadReport, Parts, RunStatistics, Use};
use crate::stablehlo::{self, Module};
use crate::store::{self, BlobContents, BoundWeight, ProgramCache, constant_name};

#[derive(Clone)]
pub struct LoadedExecutable(pub(in crate::runtime) Arc<Abandonable<Loaded>>);

pub(in crate::runtime) struct Loaded {
    name: String,
    fingerprint: Digest,
    fingerprint_hex: String,
    signature: Signature,
    report: LoadReport,
    origin: SourceProgram,
    bindings: Vec<BoundWeight>,
    pub inputs: Vec<ParameterSource>,
    pub runnable: Arc<Runnable>,
    pub counters: Arc<Counters>,
    device: Device,
}

/// What an executable is made from.
pub(in crate::runtime) struct ExecutableParts {
    pub name: String,
    pub fingerprint: Digest,
    pub origin: SourceProgram,
    pub found: PlanLookup,
    /// They include the plan's external constants.
    pub literals: Vec<Literal>,
    /// In order of parameter.
    pub bindings: Vec<BoundWeight>,
    pub tensors: Use,
}

/// The program as it came, kept for serializing.
#[derive(Default)]
pub(in crate::runtime) struct SourceProgram {
    pub source: Bytes,
    /// False when the source is a blob's program, which refers to `constants`.
    pub is_original: bool,
    pub constants: Vec<Literal>,
    pub host_options: Bytes,
}

impl SourceProgram {
    pub fn read(&self) -> Result<Module> {
        let named: FxHashMap<_, _> = (0..).map(constant_name).zip(&self.constants).collect();
        stablehlo::read(self.source.clone(), &|name| named.get(name).copied().cloned())
    }
}

impl LoadedExecutable {
    pub(in crate::runtime) fn new(device: &Device, parts: ExecutableParts) -> Result<Self> {
        let ExecutableParts { name, fingerprint, origin, found, literals, bindings, tensors } = parts;
        let PlanLookup { compiled, plan, driver_cache } = found;
        let signature = without_bound(&compiled.plan.signature, &bindings)?;
        let (inputs, constants) = match device.scheduler()?.device.adapter.compiles_only {
            true => Default::default(),
            false => {
                (inputs(device, &compiled.plan, &bindings)?, constants(device, &compiled.plan, &literals)?)
            }
        };
        Ok(Self(Arc::new(Abandonable::new(Loaded {
            name,
            fingerprint,
            fingerprint_hex: store::hex(&fingerprint),
            signature,
            report: LoadReport { tensors, plan, driver_cache },
            origin,
            bindings,
            inputs,
            runnable: Arc::new(Runnable::new(compiled, constants.into())),
            counters: device.core.counters.insert(fingerprint, Arc::default()),
            device: device.clone(),
        }))))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Bound parameters are left out.
    pub fn signature(&self) -> &Signature {
        &self.0.signature
    }

    pub fn fingerprint(&self) -> &Digest {
        &self.0.fingerprint
    }

    pub fn fingerprint_hex(&self) -> &str {
        &self.0.fingerprint_hex
    }

    pub fn load_report(&self) -> &LoadReport {
        &self.0.report
    }

    /// Executables of one client that have the same fingerprint count together.
    pub fn statistics(&self) -> RunStatistics {
        self.0.usable().map(|loaded| loaded.counters.read()).unwrap_or_default()
    }

    pub fn plan(&self) -> &Plan {
        &self.0.runnable.compiled.plan
    }

    pub fn footprint(&self) -> Footprint {
        Footprint::of(self.plan())
    }

    /// What it was compiled from, unless it was deserialized.
    pub fn source(&self) -> Option<&Bytes> {
        self.0.origin.is_original.then_some(&self.0.origin.source)
    }

    /// StableHLO text with every constant in it.
    pub fn program_text(&self) -> Result<String> {
        self.with_module(|module| module.print(&mut |_| None))
    }

    pub fn serialize(&self, parts: Parts) -> Result<Blob> {
        self.with_module(|module| {
            let mut constants = Vec::new();
            let program = module.print(&mut |literal| {
                (parts.tensors && Constant::is_external(literal)).then(|| {
                    constants.push(literal.clone());
                    constant_name(constants.len() - 1)
                })
            })?;
            let (device, compiled) = (self.device(), &self.0.runnable.compiled);
            Ok(Blob::new(BlobContents {
                name: self.name(),
                fingerprint: self.fingerprint(),
                host_options: &self.0.origin.host_options,
                program,
                constants: &constants,
                bindings: &self.0.bindings,
                holds_tensors: parts.tensors,
                program_cache: parts.program_cache.then(|| ProgramCache {
                    target: device.target(),
                    plan: &compiled.plan,
                    driver: device.driver_cache(compiled),
                }),
            }))
        })
    }

    fn with_module<T: Send>(&self, work: impl FnOnce(&Module) -> Result<T> + Send) -> Result<T> {
        let pool = &self.device().core.usable()?.compile_pool;
        pool.install(|| contain(|| work(&self.0.origin.read()?)))
    }
}
