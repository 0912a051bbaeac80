//! A function that is ready to run on one device, with its weights in place.

use std::ffi::CStr;
use std::sync::Arc;

use bytes::Bytes;

use crate::error::{Error, Result, ensure};
use crate::ir::{Digest, Element, Literal, Signature, TensorType};
use crate::os::Abandonable;
use crate::plan::Plan;
use crate::runtime::execution::Runnable;
use crate::runtime::load::{
    Function, ParameterSource, Placer, PlanLookup, SharedTensor, Specializations, check_bindings, label,
};
use crate::runtime::observe::Counters;
use crate::runtime::queue::contain;
use crate::runtime::{Blob, Device, Footprint, LoadReport, Parts, Reuse, RunStatistics};
use crate::stablehlo::Interface;
use crate::store::{ProgramCache, Progress};

#[derive(Clone)]
pub struct LoadedExecutable(pub(in crate::runtime) Arc<Abandonable<Loaded>>);

pub(in crate::runtime) struct Loaded {
    pub function: Arc<Function>,
    /// Without the bound parameters.
    interface: Interface,
    report: LoadReport,
    pub inputs: Vec<ParameterSource>,
    code: Code,
    _tensors: Vec<Arc<SharedTensor>>,
    pub counters: Arc<Counters>,
    device: Device,
}

enum Code {
    Static(Arc<Runnable>),
    /// Some parameter has a size that is known only at run time.
    Dynamic(Box<Specializations>),
}

impl Loaded {
    /// # Panics
    /// If a size is unknown: only a specialization has a plan.
    pub fn runnable(&self) -> &Arc<Runnable> {
        match &self.code {
            Code::Static(runnable) => runnable,
            Code::Dynamic(_) => panic!("an executable with unknown sizes has no plan of its own"),
        }
    }

    pub fn specializations(&self) -> Option<&Specializations> {
        if let Code::Dynamic(sizes) = &self.code { Some(sizes) } else { None }
    }

    /// With the bound parameters.
    fn whole_signature(&self) -> &Signature {
        self.code.signature(&self.function)
    }
}

impl Code {
    fn signature<'a>(&'a self, function: &'a Function) -> &'a Signature {
        match self {
            Self::Static(runnable) => &runnable.compiled.plan.signature,
            Self::Dynamic(_) => &function.interface.signature,
        }
    }
}

impl LoadedExecutable {
    /// `literals` include the plan's external constants.
    pub(in crate::runtime) fn with_plan(
        device: &Device,
        function: Arc<Function>,
        found: PlanLookup,
        literals: &[Literal],
        tensors: Reuse,
        progress: &Progress,
    ) -> Result<Self> {
        let PlanLookup { compiled, plan, driver_cache } = found;
        check_bindings(&compiled.plan.signature, &function.bindings)?;
        let mut placer =
            Placer::new(device, progress, function.bindings.len() + compiled.plan.constants.len())?;
        let constants = placer.constants(&compiled.plan.constants, literals)?;
        let code = Code::Static(Arc::new(Runnable::new(compiled, constants.into())));
        Self::new(device, function, code, LoadReport { tensors, plan, driver_cache }, placer)
    }

    pub(in crate::runtime) fn with_unknown_sizes(
        device: &Device,
        function: Arc<Function>,
        sizes: Specializations,
        plan: Reuse,
        tensors: Reuse,
        progress: &Progress,
    ) -> Result<Self> {
        let latest = sizes.executables().first().map(|it| it.load_report().driver_cache.clone());
        let driver_cache = latest.unwrap_or_else(|| Reuse::no("it goes with the saved plan"));
        let placer = Placer::new(device, progress, function.bindings.len())?;
        Self::new(
            device,
            function,
            Code::Dynamic(sizes.into()),
            LoadReport { tensors, plan, driver_cache },
            placer,
        )
    }

    fn new(
        device: &Device,
        function: Arc<Function>,
        code: Code,
        report: LoadReport,
        mut placer: Placer,
    ) -> Result<Self> {
        let signature = code.signature(&function);
        let statistics_key = function.fingerprint.statistics_key(&function.bindings);
        Ok(Self(Arc::new(Abandonable::new(Loaded {
            interface: function.visible(signature),
            inputs: placer.inputs(signature, &function.bindings)?,
            counters: device.core.counters.insert(statistics_key, Arc::default()),
            _tensors: placer.tensors,
            device: device.clone(),
            function,
            report,
            code,
        }))))
    }

    /// The program's.
    pub fn name(&self) -> &str {
        &self.0.interface.name
    }

    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// The signature with its names. Bound parameters are left out.
    pub fn interface(&self) -> &Interface {
        &self.0.interface
    }

    /// Bound parameters are left out. Sizes may be unknown.
    pub fn signature(&self) -> &Signature {
        &self.0.interface.signature
    }

    pub fn bound_weights(&self) -> usize {
        self.0.function.bindings.len()
    }

    pub fn fingerprint(&self) -> &Digest {
        &self.0.function.fingerprint.value(&self.0.function.bindings).digest
    }

    pub fn fingerprint_c_string(&self) -> &CStr {
        &self.0.function.fingerprint.value(&self.0.function.bindings).hex
    }

    pub fn fingerprint_hex(&self) -> &str {
        self.fingerprint_c_string().to_str().unwrap_or_default()
    }

    pub fn load_report(&self) -> &LoadReport {
        &self.0.report
    }

    /// Executables of one client that have the same fingerprint count together.
    pub fn statistics(&self) -> RunStatistics {
        self.0.usable().map(|loaded| loaded.counters.read()).unwrap_or_default()
    }

    /// # Panics
    /// If a size is unknown: [`specialize`](Self::specialize) first.
    pub fn plan(&self) -> &Plan {
        &self.0.runnable().compiled.plan
    }

    /// All zeros while a size is unknown.
    pub fn footprint(&self) -> Footprint {
        self.0.specializations().map_or_else(|| Footprint::of(self.plan()), |_| Footprint::default())
    }

    /// What it was compiled from, unless it was deserialized.
    pub fn source(&self) -> Option<&Bytes> {
        let source = &self.0.function.source;
        source.is_original.then_some(&source.bytes)
    }

    /// StableHLO text with every constant in it.
    pub fn program_text(&self) -> Result<String> {
        self.on_compile_threads(|| self.0.function.source.read()?.print(&mut |_| None))
    }

    /// With unknown sizes, the program cache holds the specializations that are kept now.
    pub fn serialize(&self, parts: Parts) -> Result<Blob> {
        self.on_compile_threads(|| {
            let executables =
                self.0.specializations().map_or_else(|| vec![self.clone()], |it| it.executables());
            let caches = executables.iter().filter(|_| parts.program_cache).map(|executable| {
                let (device, compiled) = (self.device(), &executable.0.runnable().compiled);
                ProgramCache {
                    target: device.target(),
                    plan: &compiled.plan,
                    driver: device.driver_cache(compiled),
                }
            });
            self.0.function.to_blob(self.0.whole_signature(), parts.tensors, caches.collect())
        })
    }

    pub fn check_argument_count(&self, given: usize) -> Result<()> {
        let (name, names) = (self.name(), &self.0.interface.parameter_names);
        let count = names.len();
        let listed = || match names.iter().any(Option::is_some) {
            true => format!(
                " ({:.1000})",
                names.iter().map(|it| it.as_deref().unwrap_or("_")).collect::<Vec<_>>().join(", ")
            ),
            false => String::new(),
        };
        ensure!(
            given == count,
            InvalidArgument,
            "{name} takes {count} arguments{}, but got {given}",
            listed()
        );
        Ok(())
    }

    pub(in crate::runtime) fn check_argument_type(&self, index: usize, ty: &TensorType) -> Result<()> {
        let declared = &self.signature().parameters[index].ty;
        // Hosts have no token type, and pass any empty array for one.
        let is_token = [ty, declared].iter().any(|ty| ty.element == Element::Token)
            && declared.is_static()
            && declared.bytes() == 0;
        ensure!(
            declared.admits(ty) || is_token,
            InvalidArgument,
            "it is {ty}, but the program takes {declared}"
        );
        Ok(())
    }

    pub(in crate::runtime) fn blame_argument(&self, index: usize, cause: Error) -> Error {
        let label = label(index, &self.0.interface.parameter_names[index]);
        cause.context(format!("argument {label} of {}", self.name()))
    }

    fn on_compile_threads<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.device().core.usable()?.compile_pool.install(|| contain(work))
    }
}
