//! A pool of timestamps, which commands write and the host reads as intervals.

use std::sync::Arc;

use ash::vk;

use super::Device;
use super::result::Translate;
use crate::error::{Result, ensure};

pub struct Timestamps {
    pub(super) raw: vk::QueryPool,
    pub(super) count: u32,
    device: Arc<Device>,
}

impl Timestamps {
    pub fn new(device: &Arc<Device>, count: u32) -> Result<Self> {
        ensure!(device.adapter.has_timestamps(), Unimplemented, "{} has no timestamps", device.adapter.name);
        let info = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(count);
        // SAFETY: `info` points to nothing.
        let raw = unsafe { device.raw.create_query_pool(&info, None) }.of("vkCreateQueryPool")?;
        Ok(Self { raw, count, device: device.clone() })
    }

    /// The microseconds between each timestamp and the next, once their commands have finished.
    pub fn intervals(&self) -> Result<Vec<f64>> {
        self.read(vk::QueryResultFlags::WAIT)
    }

    /// The nanoseconds from the first to the last, if the driver has them ready once the commands have finished.
    pub fn span(&self) -> Option<u64> {
        let intervals = self.read(vk::QueryResultFlags::empty()).ok()?;
        Some((intervals.iter().sum::<f64>() * 1000.0) as u64)
    }

    fn read(&self, flags: vk::QueryResultFlags) -> Result<Vec<f64>> {
        let mut ticks = vec![0u64; self.count as usize];
        let flags = flags | vk::QueryResultFlags::TYPE_64;
        // SAFETY: every query was written, and there is room for each.
        unsafe { self.device.raw.get_query_pool_results(self.raw, 0, &mut ticks, flags) }
            .of("vkGetQueryPoolResults")?;
        let adapter = &self.device.adapter;
        let valid = u64::MAX >> (64 - adapter.timestamp_bits);
        let period = f64::from(adapter.properties.core.limits.timestamp_period) / 1000.0;
        Ok(ticks.windows(2).map(|pair| (pair[1].wrapping_sub(pair[0]) & valid) as f64 * period).collect())
    }
}

impl Drop for Timestamps {
    fn drop(&mut self) {
        // SAFETY: unfinished commands hold their timestamps.
        unsafe { self.device.raw.destroy_query_pool(self.raw, None) };
    }
}
