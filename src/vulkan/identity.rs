//! What identifies a device's driver: its own report, and the libraries that hold its code.

use super::Device;
use super::adapter::text;
use crate::os::{self, Library};

impl Device {
    /// All that Vulkan says about who made the driver. Different builds can agree on it.
    pub fn reported_identity(&self) -> String {
        let (core, core11) = (&self.adapter.properties.core, &self.adapter.properties.core11);
        let core12 = &self.adapter.properties.core12;
        format!(
            "vendor {:x} device {:x} driver {} version {:x} info {:?} uuid {:02x?} cache {:02x?} pointer {}",
            core.vendor_id,
            core.device_id,
            core12.driver_id.as_raw(),
            core.driver_version,
            text(core12.driver_info_as_c_str()),
            core11.driver_uuid,
            core.pipeline_cache_uuid,
            usize::BITS,
        )
    }

    /// The device's own driver, or every loaded driver when a layer hides which one that is.
    pub fn driver_libraries(&self) -> Vec<Library> {
        let mut drivers = os::libraries_exporting(&[
            c"vk_icdGetInstanceProcAddr",
            c"vk_icdNegotiateLoaderICDInterfaceVersion",
        ]);
        let function = self.raw.fp_v1_0().create_compute_pipelines as usize;
        match drivers.iter().position(|driver| driver.contains(function)) {
            Some(own) => vec![drivers.swap_remove(own)],
            None => drivers,
        }
    }
}
