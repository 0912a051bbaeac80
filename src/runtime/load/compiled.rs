//! A plan with its pipelines, which the driver builds unless the device has equal ones already.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use parking_lot::Mutex;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::stages::PIPELINES;
use crate::error::Result;
use crate::plan::{Kernel, Plan};
use crate::runtime::execution::Script;
use crate::runtime::{Device, LogLevel};
use crate::spirv::with_skewed_texels;
use crate::store::{Progress, digest_of};
use crate::vulkan::{Pipeline, Region};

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

impl Device {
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
    pub(super) fn pipelines(
        &self,
        plan: &Plan,
        cache_data: &[Bytes],
        progress: &Progress,
    ) -> (Vec<Result<Arc<Pipeline>>>, Vec<Arc<Pipeline>>) {
        let (memory_cache, device) = (&self.state().memory_cache, &self.state().scheduler.device);
        let (built, stage) = (Mutex::new(Vec::new()), progress.stage(PIPELINES, plan.kernels.len() as u64));
        let pipeline = |(index, kernel): (usize, &Kernel)| {
            stage.advance(1)?;
            let key = digest_of(kernel);
            if let Some(known) = memory_cache.pipelines.get(&key) {
                return Ok(known);
            }
            let new =
                Arc::new(Pipeline::new(device, kernel, cache_data.get(index).map_or(&[], |data| data))?);
            built.lock().push(new.clone());
            Ok(memory_cache.pipelines.insert(key, new))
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
}
