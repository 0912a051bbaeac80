//! A handle to one of a client's devices.

use std::sync::Arc;

use super::client::{ClientState, DeviceState};
use crate::error::Result;
use crate::ir::Digest;
use crate::os::Abandonable;
use crate::plan::Kernel;
use crate::runtime::queue::Scheduler;
use crate::runtime::{DeviceKind, KernelReport, MemoryStatistics, Settings};
use crate::store::DriverIdentity;
use crate::target::Target;
use crate::vulkan::Adapter;

#[derive(Clone)]
pub struct Device {
    pub(in crate::runtime) core: Arc<Abandonable<ClientState>>,
    pub(in crate::runtime) id: usize,
}

impl Device {
    /// Its position in [`Client::devices`](crate::runtime::Client::devices).
    pub fn id(&self) -> usize {
        self.id
    }

    pub fn name(&self) -> &str {
        &self.adapter().name
    }

    /// Vulkan's `deviceUUID`.
    pub fn uuid(&self) -> &[u8; 16] {
        self.adapter().uuid()
    }

    pub fn uuid_hex(&self) -> String {
        self.adapter().uuid_hex()
    }

    /// Whether the `VkDevice` is the caller's.
    pub fn is_adopted(&self) -> bool {
        self.adapter().is_adopted()
    }

    pub fn kind(&self) -> DeviceKind {
        self.adapter().kind
    }

    pub fn target(&self) -> &Target {
        &self.adapter().target
    }

    /// Whether the host reaches its memory without staging.
    pub fn is_unified(&self) -> bool {
        self.state().scheduler.heap.unified
    }

    /// The driver's name and version.
    pub fn driver(&self) -> &str {
        &self.adapter().driver
    }

    /// Covers what Vulkan reports of the driver, and the driver's binary.
    pub fn driver_identity(&self) -> Digest {
        self.identity().digest()
    }

    pub fn memory_statistics(&self) -> MemoryStatistics {
        self.scheduler().map(|scheduler| scheduler.heap.statistics()).unwrap_or_default()
    }

    /// Gives the free memory that is kept for reuse back to Vulkan, and returns its size.
    pub fn trim_memory(&self) -> u64 {
        self.scheduler()
            .map_or(0, |scheduler| scheduler.heap.empty_pool() + self.core.collectives.pages.empty())
    }

    /// Makes every run that has been launched so far fail before its next submission.
    pub fn cancel_runs(&self) {
        if let Ok(scheduler) = self.scheduler() {
            scheduler.cancellation.cancel_all();
        }
    }

    /// The driver's statistics and assembly for a kernel, where it offers them.
    pub fn kernel_report(&self, kernel: &Kernel) -> Result<KernelReport> {
        KernelReport::of(&self.scheduler()?.device, kernel)
    }

    pub(in crate::runtime) fn scheduler(&self) -> Result<&Arc<Scheduler>> {
        Ok(&self.core.usable()?.devices[self.id].scheduler)
    }

    pub(in crate::runtime) fn state(&self) -> &DeviceState {
        &self.core.devices[self.id]
    }

    pub(in crate::runtime) fn settings(&self) -> &Settings {
        &self.core.settings
    }

    pub fn identity(&self) -> &DriverIdentity {
        let state = self.state();
        state
            .identity
            .get_or_init(|| DriverIdentity::of(&state.scheduler.device, self.core.disk.as_ref().ok()))
    }

    fn adapter(&self) -> &Adapter {
        &self.state().scheduler.device.adapter
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.core, &other.core) && self.id == other.id
    }
}

impl Eq for Device {}

impl std::fmt::Display for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "device {} ({})", self.id, self.name())
    }
}
