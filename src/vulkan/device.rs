//! A logical device, with every feature that its adapter's target names.

use std::sync::{Arc, OnceLock};

use ash::{khr, vk};

use super::Adapter;
use super::instance::lifecycle_lock;
use super::result::Translate;
use crate::error::{Error, Result};

pub struct Device {
    pub adapter: Adapter,
    pub(super) raw: ash::Device,
    pub(super) push_descriptors: khr::push_descriptor::Device,
    /// Why nothing that the device did or will do can be trusted.
    pub(super) lost: OnceLock<Error>,
    /// The thread that is ending the process. No other may start work under the driver's destructors.
    pub(super) exiting: OnceLock<usize>,
}

impl Device {
    pub fn open(adapter: Adapter) -> Result<Arc<Self>> {
        let instance = &adapter.instance.raw;
        let raw = match &adapter.caller {
            // SAFETY: the device is this instance's, and outlives us.
            Some(caller) => unsafe { ash::Device::load(instance.fp_v1_0(), caller.raw) },
            None => Self::create(&adapter)?,
        };
        let push_descriptors = khr::push_descriptor::Device::new(instance, &raw);
        Ok(Arc::new(Self { adapter, raw, push_descriptors, lost: OnceLock::new(), exiting: OnceLock::new() }))
    }

    fn create(adapter: &Adapter) -> Result<ash::Device> {
        let queues = |family, count| {
            vk::DeviceQueueCreateInfo::default()
                .queue_family_index(family)
                .queue_priorities(&[1.0; 2][..count])
        };
        let queues = match adapter.families.pair() {
            Some(pair) => pair.map(|family| queues(family, 1)).into(),
            None => vec![queues(adapter.families.compute, 1 + usize::from(adapter.has_transfer_queue()))],
        };
        let extensions: Vec<_> = adapter.features.extensions_to_enable().map(|name| name.as_ptr()).collect();
        let mut features = adapter.features.clone();
        let mut features = features.chain();
        let info = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&extensions)
            .push_next(&mut features);
        let _alone = lifecycle_lock();
        // SAFETY: `info` points only to locals, and asks only for what the device offers.
        unsafe { adapter.instance.raw.create_device(adapter.raw, &info, None) }.of("vkCreateDevice")
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        if !self.adapter.is_adopted() {
            let _alone = lifecycle_lock();
            // SAFETY: every child holds the device, so none is left.
            unsafe { self.raw.destroy_device(None) };
        }
    }
}
