//! Finds a program's plan in memory or on disk, and keeps a newly compiled one in both.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::compiled::Compiled;
use super::outlines::Outlines;
use super::tune::Times;
use crate::error::Result;
use crate::ir::{Digest, Program};
use crate::plan::Plan;
use crate::runtime::weak_map::WeakMap;
use crate::runtime::{BUILD_ID, CachePolicy, Device, LogLevel, Reuse};
use crate::store::{DiskCache, DriverCache, Entry, Progress, Reading, digest_of};
use crate::vulkan::Pipeline;

/// How many plans stay in memory after their last executable has gone.
const RECENT_PLANS: usize = 32;
/// How many pipelines stay for other sizes of their programs, after their last plan has gone.
const RECENT_PIPELINES: usize = 256;

/// A compiled plan, and where it came from.
pub struct PlanLookup {
    pub compiled: Arc<Compiled>,
    pub plan: Reuse,
    pub driver_cache: Reuse,
}

/// What one device remembers of the programs that it has loaded.
#[derive(Default)]
pub struct MemoryCache {
    pub(super) pipelines: WeakMap<Digest, Pipeline>,
    plans: WeakMap<Digest, Compiled>,
    recent_plans: Mutex<VecDeque<Arc<Compiled>>>,
    recent_pipelines: Mutex<VecDeque<Arc<Pipeline>>>,
    pub outlines: Outlines,
    pub trial_times: Mutex<FxHashMap<Digest, Times>>,
}

impl MemoryCache {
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
        let memory_cache = &self.state().memory_cache;
        let key = digest_of(&(digest, self.sizes_vary(program)));
        if let Some(compiled) = memory_cache.plans.get(&key) {
            let plan = Reuse::yes("this client had compiled an equal program");
            return Ok(PlanLookup {
                compiled,
                plan,
                driver_cache: Reuse::no("the pipelines were in memory"),
            });
        }
        let mut found = match &self.core.disk {
            Ok(disk) => self.find_on_disk_or_compile(disk, program, digest, progress)?,
            Err(reason) => self.compile_afresh(program, digest, reason, progress)?,
        };
        if found.plan.used && self.settings().dump_dir.is_some() {
            // Only for the dump, which must not depend on the cache nor change what is run.
            self.run_compiler(program, digest, &self.tuning(program, progress)?, progress)?;
        }
        found.compiled = memory_cache.plans.insert(key, found.compiled);
        let mut recent = memory_cache.recent_plans.lock();
        recent.push_front(found.compiled.clone());
        recent.truncate(RECENT_PLANS);
        memory_cache.keep_for_other_sizes(&found.compiled);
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
        let driver_cache = allowed.map_or_else(Reuse::no, |_| {
            Reuse::yes(format!(
                "{source}; the driver reported hits for {hits} of {} new pipelines",
                built.len()
            ))
        });
        Ok(PlanLookup { compiled, plan: Reuse::yes(source), driver_cache })
    }

    /// What the policy lets us save of the driver's work.
    pub(in crate::runtime) fn driver_cache(&self, compiled: &Compiled) -> Option<DriverCache> {
        let policy = Some(self.settings().cache_policy).filter(|&policy| policy != CachePolicy::Never)?;
        let kernels = compiled.pipelines.iter().map(|pipeline| pipeline.cache_data.clone());
        DriverCache::new(policy, self.identity(), kernels.collect())
    }
}
