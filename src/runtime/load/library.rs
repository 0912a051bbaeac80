//! Finds a program's plan and pipelines: in memory, on disk, or by compiling it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use parking_lot::Mutex;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::dump::Dump;
use super::outlines::Outlines;
use super::stages::{PASS_COUNT, PASSES, PIPELINES};
use super::tune::Times;
use crate::compiler::{self, Feedback};
use crate::error::{Code, Result};
use crate::ir::{Digest, Program};
use crate::plan::{Kernel, Plan};
use crate::runtime::execution::Script;
use crate::runtime::weak_map::WeakMap;
use crate::runtime::{BUILD_ID, CachePolicy, Device, LogLevel, Use};
use crate::spirv::with_skewed_texels;
use crate::store::{DiskCache, DriverCache, Entry, Progress, Reading, digest_of};
use crate::vulkan::{Pipeline, Region};

/// How many plans stay in memory after their last executable has gone.
const RECENT_PLANS: usize = 32;
/// How many pipelines stay for other sizes of their programs, after their last plan has gone.
const RECENT_PIPELINES: usize = 256;

/// A plan that is ready to run on one device. Equal programs share it.
pub struct Compiled {
    pub plan: Plan,
    pub script: Script,
    pub pipelines: Vec<Arc<Pipeline>>,
    /// By kernel, and by the set of its texel buffers that are skewed. They are built when a run needs them.
    skewed_pipelines: Mutex<FxHashMap<(u32, u32), Arc<Pipeline>>>,
}

impl Compiled {
    /// The pipeline with which a kernel reads these texel buffers.
    pub fn pipeline<'a>(
        &self,
        kernel: u32,
        texels: impl Iterator<Item = Region<'a>>,
    ) -> Result<Arc<Pipeline>> {
        let usual = &self.pipelines[kernel as usize];
        let skewed = (0..).zip(texels).map(|(number, region)| u32::from(region.is_skewed()) << number).sum();
        if skewed == 0 {
            return Ok(usual.clone());
        }
        let mut pipelines = self.skewed_pipelines.lock();
        if let Some(known) = pipelines.get(&(kernel, skewed)) {
            return Ok(known.clone());
        }
        let adapted = with_skewed_texels(&self.plan.kernels[kernel as usize], skewed);
        let new = Arc::new(Pipeline::new(&usual.device, &adapted, &[])?);
        pipelines.insert((kernel, skewed), new.clone());
        Ok(new)
    }
}

/// A compiled plan, and where it came from.
pub struct PlanLookup {
    pub compiled: Arc<Compiled>,
    pub plan: Use,
    pub driver_cache: Use,
}

#[derive(Default)]
pub struct Library {
    pipelines: WeakMap<Digest, Pipeline>,
    plans: WeakMap<Digest, Compiled>,
    recent: Mutex<VecDeque<Arc<Compiled>>>,
    recent_pipelines: Mutex<VecDeque<Arc<Pipeline>>>,
    pub outlines: Outlines,
    pub trial_times: Mutex<FxHashMap<Digest, Times>>,
}

impl Library {
    fn keep_for_other_sizes(&self, compiled: &Compiled) {
        if compiled.plan.kernels.iter().any(|kernel| kernel.size_count > 0) {
            let (mut recent, own) = (self.recent_pipelines.lock(), &compiled.pipelines);
            let own = &own[..own.len().min(RECENT_PIPELINES)];
            recent.retain(|kept| !own.iter().any(|it| Arc::ptr_eq(it, kept)));
            own.iter().for_each(|it| recent.push_front(it.clone()));
            recent.truncate(RECENT_PIPELINES);
        }
    }
}

impl Device {
    /// `digest` is the program's own.
    pub(in crate::runtime) fn find_or_compile(
        &self,
        program: &Program,
        digest: &Digest,
        progress: &Progress,
    ) -> Result<PlanLookup> {
        if self.settings().trace.is_some() {
            return self.compile_afresh(
                program,
                digest,
                "a trace needs this program's own source lines",
                progress,
            );
        }
        let library = &self.state().library;
        let key = digest_of(&(digest, self.sizes_vary(program)));
        if let Some(compiled) = library.plans.get(&key) {
            let plan = Use::yes("this client had compiled an equal program");
            return Ok(PlanLookup { compiled, plan, driver_cache: Use::no("the pipelines were in memory") });
        }
        let mut found = match &self.core.disk {
            Ok(disk) => self.find_on_disk_or_compile(disk, program, digest, progress)?,
            Err(reason) => self.compile_afresh(program, digest, reason, progress)?,
        };
        if found.plan.used && self.settings().dump_dir.is_some() {
            // Only for the dump, which must not depend on the cache nor change what is run.
            self.plan(program, digest, &self.tuning(program, progress)?, progress)?;
        }
        found.compiled = library.plans.insert(key, found.compiled);
        let mut recent = library.recent.lock();
        recent.push_front(found.compiled.clone());
        recent.truncate(RECENT_PLANS);
        library.keep_for_other_sizes(&found.compiled);
        Ok(found)
    }

    fn find_on_disk_or_compile(
        &self,
        disk: &DiskCache,
        program: &Program,
        digest: &Digest,
        progress: &Progress,
    ) -> Result<PlanLookup> {
        let driver = self.state().scheduler.device.reported_identity();
        let choices = (self.settings().tune, self.sizes_vary(program));
        let key = digest_of(&(digest, BUILD_ID, self.target(), choices, driver));
        let saved = disk.read(&key).and_then(|Entry::<Plan> { plan, driver }| {
            let mark = disk.mark_reading(&key);
            let driver = match &mark {
                Reading::Marked(_) => driver.ok_or("the cache policy left it out of the disk cache"),
                Reading::Unmarked => {
                    Err("the disk cache is not writable or has no locks, so a crash could not be recorded")
                }
                Reading::SetAside => {
                    Err("a process died while its driver read this entry, so it was set aside")
                }
            };
            self.restore(plan, driver.map_err(str::to_owned), "from the disk cache", progress)
        });
        let found = saved.or_else(|reason| self.compile_afresh(program, digest, &reason, progress))?;
        if !found.driver_cache.used {
            let entry = Entry { plan: &found.compiled.plan, driver: self.driver_cache(&found.compiled) };
            if (!found.plan.used || entry.driver.is_some())
                && let Err(cause) = disk.write(&key, &entry)
            {
                self.settings()
                    .log(LogLevel::Warning, format_args!("cannot write to the disk cache: {cause}"));
            }
        }
        Ok(found)
    }

    /// `reason` says why no saved plan is used.
    pub(in crate::runtime) fn compile_afresh(
        &self,
        program: &Program,
        digest: &Digest,
        reason: &str,
        progress: &Progress,
    ) -> Result<PlanLookup> {
        let compiled = self.compile_until_accepted(program, digest, progress)?;
        Ok(PlanLookup {
            compiled,
            plan: Use::no(reason),
            driver_cache: Use::no("it goes with the saved plan"),
        })
    }

    /// Some drivers refuse valid kernels. The compiler then takes simpler ones, for as long as it has any.
    fn compile_until_accepted(
        &self,
        program: &Program,
        digest: &Digest,
        progress: &Progress,
    ) -> Result<Arc<Compiled>> {
        let mut feedback = self.tuning(program, progress)?;
        // Keeps the pipelines that the driver did build, for the next attempt.
        let mut _accepted;
        loop {
            let plan = self.plan(program, digest, &feedback, progress)?;
            let pipelines = self.pipelines(&plan, &[], progress).0;
            progress.check()?;
            let (known, mut is_refused) = (feedback.refused.clone(), false);
            for dispatch in plan.dispatches() {
                let Err(cause) = &pipelines[dispatch.kernel as usize] else { continue };
                is_refused = true;
                // A lack of memory may pass, and the slower plan would stay in the disk cache.
                if cause.code == Code::ResourceExhausted || known.contains(&dispatch.label) {
                    return Err(cause.clone().context(&dispatch.label));
                }
                if feedback.refused.insert(dispatch.label.clone()) {
                    let line = format_args!(
                        "the driver refused {}; trying a simpler kernel: {cause}",
                        dispatch.label
                    );
                    self.settings().log(LogLevel::Warning, line);
                }
            }
            if !is_refused {
                return Ok(self.build(plan, &[], progress)?.0);
            }
            _accepted = pipelines;
        }
    }

    fn plan(
        &self,
        program: &Program,
        digest: &Digest,
        feedback: &Feedback,
        progress: &Progress,
    ) -> Result<Plan> {
        let stage = progress.stage(PASSES, PASS_COUNT);
        let mut dump = Dump::new(self.settings(), &program.name, digest);
        let plan = compiler::compile(program, self.target(), feedback, &mut |pass, state| {
            dump.iter_mut().for_each(|dump| dump.pass(pass, state));
            stage.advance(1)
        })?;
        dump.inspect(|dump| dump.plan(&plan, self));
        Ok(plan)
    }

    /// Builds a saved plan. An error, here as in `driver`, says why that part cannot be used.
    pub(in crate::runtime) fn restore(
        &self,
        plan: Plan,
        driver: Result<DriverCache, String>,
        source: &str,
        progress: &Progress,
    ) -> Result<PlanLookup, String> {
        let policy = self.settings().cache_policy;
        let allowed = match &driver {
            Ok(cache) => cache.kernels_for(policy, self.identity()),
            Err(reason) if policy == CachePolicy::Never => Err(reason.clone()),
            Err(reason) => Err(self.identity().obstacle(policy).unwrap_or(reason).to_owned()),
        };
        let (compiled, built) = self
            .build(plan, allowed.as_deref().unwrap_or_default(), progress)
            .map_err(|cause| format!("the saved plan could not be built: {cause}"))?;
        let hits = built.iter().filter(|pipeline| pipeline.cache_hit).count();
        let driver_cache = allowed.map_or_else(Use::no, |_| {
            Use::yes(format!(
                "{source}; the driver reported hits for {hits} of {} new pipelines",
                built.len()
            ))
        });
        Ok(PlanLookup { compiled, plan: Use::yes(source), driver_cache })
    }

    /// Also returns the pipelines that this device did not have yet.
    pub(in crate::runtime) fn build(
        &self,
        plan: Plan,
        cache_data: &[Bytes],
        progress: &Progress,
    ) -> Result<(Arc<Compiled>, Vec<Arc<Pipeline>>)> {
        let script = Script::new(&plan, &self.state().scheduler.device.adapter)?;
        let (pipelines, built) = self.pipelines(&plan, cache_data, progress);
        let pipelines = pipelines.into_iter().collect::<Result<_>>()?;
        Ok((Arc::new(Compiled { plan, script, pipelines, skewed_pipelines: Mutex::default() }), built))
    }

    /// One for each kernel, and those of them that are new.
    fn pipelines(
        &self,
        plan: &Plan,
        cache_data: &[Bytes],
        progress: &Progress,
    ) -> (Vec<Result<Arc<Pipeline>>>, Vec<Arc<Pipeline>>) {
        let (library, device) = (&self.state().library, &self.state().scheduler.device);
        let (built, stage) = (Mutex::new(Vec::new()), progress.stage(PIPELINES, plan.kernels.len() as u64));
        let pipeline = |(index, kernel): (usize, &Kernel)| {
            stage.advance(1)?;
            let key = digest_of(kernel);
            if let Some(known) = library.pipelines.get(&key) {
                return Ok(known);
            }
            let new =
                Arc::new(Pipeline::new(device, kernel, cache_data.get(index).map_or(&[], |data| data))?);
            built.lock().push(new.clone());
            Ok(library.pipelines.insert(key, new))
        };
        let start = Instant::now();
        let (pipelines, built) =
            (plan.kernels.par_iter().enumerate().map(pipeline).collect(), built.into_inner());
        if !built.is_empty() {
            let (count, time) = (built.len(), start.elapsed());
            let line = format_args!(
                "{count} of {} kernels were new; the driver built the pipelines in {time:.1?}",
                plan.kernels.len()
            );
            self.settings().log(LogLevel::Debug, line);
        }
        (pipelines, built)
    }

    /// What the policy lets us save of the driver's work.
    pub(in crate::runtime) fn driver_cache(&self, compiled: &Compiled) -> Option<DriverCache> {
        let policy = Some(self.settings().cache_policy).filter(|&policy| policy != CachePolicy::Never)?;
        let kernels = compiled.pipelines.iter().map(|pipeline| pipeline.cache_data.clone());
        DriverCache::new(policy, self.identity(), kernels.collect())
    }
}
