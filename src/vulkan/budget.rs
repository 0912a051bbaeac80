//! How much of a device's memory this process may use. It changes as other programs come and go.
//!
//! Past its budget a driver need not refuse: it may move buffers to the host's memory, and say nothing.

use ash::{ext, vk};

use super::{Adapter, DeviceKind};

#[derive(Clone, Copy)]
pub struct Budget {
    pub bytes: u64,
    /// By the whole process, the driver's own objects included. Zero if the driver does not say.
    pub used: u64,
}

impl Adapter {
    /// The size of the memory that holds arrays.
    pub(super) fn memory_bytes(&self) -> u64 {
        if self.kind == DeviceKind::Cpu {
            // Its memory is the host's, whatever size it gives its heap.
            return crate::os::physical_memory();
        }
        self.main_heap().map_or(0, |heap| self.memory.memory_heaps[heap].size)
    }

    /// A CPU driver has none, since its memory is ordinary pages of the process.
    pub(super) fn budget(&self) -> Option<Budget> {
        let is_offered = self.kind != DeviceKind::Cpu && self.features.has(ext::memory_budget::NAME);
        let heap = self.main_heap().filter(|_| is_offered)?;
        let mut reported = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
        let mut chain = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut reported);
        // SAFETY: the device is this instance's, and offers the extension.
        unsafe { self.instance.raw.get_physical_device_memory_properties2(self.raw, &mut chain) };
        let bytes = reported.heap_budget[heap].min(self.memory_bytes());
        // Vulkan allows no budget of zero, so that is a driver which has not filled it in.
        (bytes > 0).then_some(Budget { bytes, used: reported.heap_usage[heap] })
    }

    fn main_heap(&self) -> Option<usize> {
        let heaps = self.memory.memory_heaps_as_slice();
        (0..heaps.len())
            .filter(|&heap| heaps[heap].flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL))
            .max_by_key(|&heap| heaps[heap].size)
    }
}
