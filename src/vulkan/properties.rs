//! A physical device's properties and limits, as its driver reports them.

use ash::{amd, arm, ext, khr, nv, vk};

use super::Instance;
use super::adapter::on;
use super::features::Features;
use super::result::Translate;
use crate::error::Result;

/// A structure whose extension is missing stays zero. The links between them are never followed.
#[derive(Default)]
pub struct Properties {
    pub core: vk::PhysicalDeviceProperties,
    pub core11: vk::PhysicalDeviceVulkan11Properties<'static>,
    pub core12: vk::PhysicalDeviceVulkan12Properties<'static>,
    pub subgroups: vk::PhysicalDeviceSubgroupSizeControlProperties<'static>,
    pub imports: vk::PhysicalDeviceExternalMemoryHostPropertiesEXT<'static>,
    pub descriptors: vk::PhysicalDevicePushDescriptorPropertiesKHR<'static>,
    pub buffers: vk::PhysicalDeviceMaintenance4Properties<'static>,
    pub dot_products: vk::PhysicalDeviceShaderIntegerDotProductProperties<'static>,
    pub amd: vk::PhysicalDeviceShaderCorePropertiesAMD<'static>,
    pub amd2: vk::PhysicalDeviceShaderCoreProperties2AMD<'static>,
    pub arm: vk::PhysicalDeviceShaderCoreBuiltinsPropertiesARM<'static>,
    pub nvidia: vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV<'static>,
    pub matrices: Vec<vk::CooperativeMatrixPropertiesKHR<'static>>,
}

impl Properties {
    pub fn query(instance: &Instance, device: vk::PhysicalDevice, features: &Features) -> Result<Self> {
        let mut all = Self::default();
        let mut chain =
            vk::PhysicalDeviceProperties2::default().push_next(&mut all.core11).push_next(&mut all.core12);
        let optional: [(_, &mut dyn vk::ExtendsPhysicalDeviceProperties2); 9] = [
            (ext::subgroup_size_control::NAME, &mut all.subgroups),
            (ext::external_memory_host::NAME, &mut all.imports),
            (khr::push_descriptor::NAME, &mut all.descriptors),
            (khr::maintenance4::NAME, &mut all.buffers),
            (khr::shader_integer_dot_product::NAME, &mut all.dot_products),
            (amd::shader_core_properties::NAME, &mut all.amd),
            (amd::shader_core_properties2::NAME, &mut all.amd2),
            (arm::shader_core_builtins::NAME, &mut all.arm),
            (nv::shader_sm_builtins::NAME, &mut all.nvidia),
        ];
        for (extension, structure) in optional {
            if features.has(extension) {
                chain = chain.push_next(structure);
            }
        }
        // SAFETY: the chain holds only structures that the device knows.
        unsafe { instance.raw.get_physical_device_properties2(device, &mut chain) };
        all.core = chain.properties;
        if on(features.matrices.cooperative_matrix) {
            let functions = khr::cooperative_matrix::Instance::new(&instance.entry, &instance.raw);
            // SAFETY: the device offers the extension.
            let offers = unsafe { functions.get_physical_device_cooperative_matrix_properties(device) }
                .of("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR")?;
            all.matrices = offers.iter().map(unlinked).collect();
        }
        Ok(all)
    }

    /// Whether there is a choice of subgroup sizes, and a compute pipeline may make it.
    pub fn can_require_subgroup_size(&self, features: &Features) -> bool {
        on(features.subgroups.subgroup_size_control)
            && self.subgroups.required_subgroup_size_stages.contains(vk::ShaderStageFlags::COMPUTE)
            && !self.has_one_subgroup_size()
    }

    /// Mesa's Intel and AMD drivers may accept pages that cannot be written, and then lose the device
    /// (github.com/LunarG/gfxreconstruct/issues/1133).
    pub fn imports_read_only_pages(&self) -> bool {
        let pins_for_writing = [vk::DriverId::INTEL_OPEN_SOURCE_MESA, vk::DriverId::MESA_RADV];
        self.imports.min_imported_host_pointer_alignment > 0
            && !pins_for_writing.contains(&self.core12.driver_id)
    }

    pub fn has_one_subgroup_size(&self) -> bool {
        [self.subgroups.min_subgroup_size, self.subgroups.max_subgroup_size] == [self.core11.subgroup_size; 2]
    }
}

/// A copy that borrows nothing.
fn unlinked(offer: &vk::CooperativeMatrixPropertiesKHR) -> vk::CooperativeMatrixPropertiesKHR<'static> {
    vk::CooperativeMatrixPropertiesKHR {
        m_size: offer.m_size,
        n_size: offer.n_size,
        k_size: offer.k_size,
        a_type: offer.a_type,
        b_type: offer.b_type,
        c_type: offer.c_type,
        result_type: offer.result_type,
        saturating_accumulation: offer.saturating_accumulation,
        scope: offer.scope,
        ..Default::default()
    }
}
