//! The extensions and features that we use: queried once, and enabled wherever they are offered.

use std::ffi::CStr;

use ash::{amd, arm, ext, khr, nv, vk};

use super::enabled::Enabled;
use super::result::Translate;
use super::{Instance, bfloat16, cooperative_matrix2};
use crate::error::Result;

const ENABLED: [&CStr; 13] = [
    bfloat16::NAME,
    cooperative_matrix2::NAME,
    ext::external_memory_host::NAME,
    ext::memory_budget::NAME,
    ext::pipeline_creation_feedback::NAME,
    ext::shader_atomic_float::NAME,
    ext::subgroup_size_control::NAME,
    khr::cooperative_matrix::NAME,
    khr::pipeline_executable_properties::NAME,
    khr::portability_subset::NAME,
    khr::push_descriptor::NAME,
    khr::shader_float_controls2::NAME,
    khr::shader_integer_dot_product::NAME,
];

/// Extensions of which we only read the properties.
const QUERIED: [&CStr; 5] = [
    amd::shader_core_properties::NAME,
    amd::shader_core_properties2::NAME,
    arm::shader_core_builtins::NAME,
    khr::maintenance4::NAME,
    nv::shader_sm_builtins::NAME,
];

/// A caller's device of Vulkan 1.3 has these without enabling them.
const IN_VULKAN_1_3: [&CStr; 3] = [
    ext::pipeline_creation_feedback::NAME,
    ext::subgroup_size_control::NAME,
    khr::shader_integer_dot_product::NAME,
];

/// No structure here is chained to another.
#[derive(Clone, Default)]
pub struct Features {
    extensions: Vec<&'static CStr>,
    pub core: vk::PhysicalDeviceFeatures,
    pub core11: vk::PhysicalDeviceVulkan11Features<'static>,
    pub core12: vk::PhysicalDeviceVulkan12Features<'static>,
    pub atomics: vk::PhysicalDeviceShaderAtomicFloatFeaturesEXT<'static>,
    pub subgroups: vk::PhysicalDeviceSubgroupSizeControlFeatures<'static>,
    pub matrices: vk::PhysicalDeviceCooperativeMatrixFeaturesKHR<'static>,
    pub matrices2: cooperative_matrix2::Features,
    pub bfloat16: bfloat16::Features,
    pub float_controls: vk::PhysicalDeviceShaderFloatControls2FeaturesKHR<'static>,
    pub dot_products: vk::PhysicalDeviceShaderIntegerDotProductFeatures<'static>,
    pub reports: vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR<'static>,
}

/// A fresh structure with only these fields copied.
macro_rules! only {
    ($offered:expr, $structure:ident: $($field:ident),+) => {
        vk::$structure { $($field: $offered.$field,)+ ..Default::default() }
    };
}

impl Features {
    /// What we use of all that a device of Vulkan 1.2 or later offers.
    pub fn query(instance: &Instance, device: vk::PhysicalDevice) -> Result<Self> {
        // SAFETY: the device is this instance's.
        let offers = unsafe { instance.raw.enumerate_device_extension_properties(device) }
            .of("vkEnumerateDeviceExtensionProperties")?;
        let is_offered =
            |name: &&CStr| offers.iter().any(|offer| offer.extension_name_as_c_str() == Ok(name));
        let extensions = ENABLED.into_iter().chain(QUERIED).filter(is_offered).collect();

        let mut offered = Self { extensions, ..Self::default() };
        let mut chain = offered.chain();
        // SAFETY: the chain holds only structures that the device knows.
        unsafe { instance.raw.get_physical_device_features2(device, &mut chain) };
        offered.core = chain.features;
        Ok(Self::used_of(offered))
    }

    /// What is left on a caller's device, which is of this version.
    pub fn narrowed(mut self, enabled: &Enabled, api_version: u32) -> Self {
        self.extensions.retain(|&name| {
            enabled.extensions.iter().any(|theirs| **theirs == *name)
                || QUERIED.contains(&name)
                || name == ext::memory_budget::NAME
                || (api_version >= vk::API_VERSION_1_3 && IN_VULKAN_1_3.contains(&name))
        });
        // A program may hand `vkCreateDevice` all that it queried, with features whose extensions it does not enable.
        let mut theirs = Self { extensions: self.extensions, ..enabled.features.clone() };
        macro_rules! only_with {
            ($($part:ident: $extension:expr),+) => {$(
                if !theirs.has($extension) {
                    theirs.$part = Default::default();
                }
            )+};
        }
        only_with!(bfloat16: bfloat16::NAME, matrices2: cooperative_matrix2::NAME, atomics: ext::shader_atomic_float::NAME,
            subgroups: ext::subgroup_size_control::NAME, matrices: khr::cooperative_matrix::NAME,
            float_controls: khr::shader_float_controls2::NAME, dot_products: khr::shader_integer_dot_product::NAME,
            reports: khr::pipeline_executable_properties::NAME);
        Self::used_of(theirs)
    }

    fn used_of(offered: Self) -> Self {
        let mut core12 = only!(offered.core12, PhysicalDeviceVulkan12Features:
            buffer_device_address, timeline_semaphore, storage_buffer8_bit_access, shader_int8, shader_float16,
            shader_subgroup_extended_types, shader_buffer_int64_atomics, vulkan_memory_model_device_scope);
        // Enabling the memory model without its device scope would forbid device-wide atomics.
        core12.vulkan_memory_model =
            offered.core12.vulkan_memory_model & core12.vulkan_memory_model_device_scope;
        Self {
            core: only!(offered.core, PhysicalDeviceFeatures: shader_int16, shader_int64, shader_float64),
            core11: only!(offered.core11, PhysicalDeviceVulkan11Features: storage_buffer16_bit_access),
            core12,
            atomics: only!(offered.atomics, PhysicalDeviceShaderAtomicFloatFeaturesEXT:
                shader_buffer_float32_atomics, shader_buffer_float32_atomic_add),
            subgroups: only!(offered.subgroups, PhysicalDeviceSubgroupSizeControlFeatures:
                subgroup_size_control, compute_full_subgroups),
            matrices: only!(offered.matrices, PhysicalDeviceCooperativeMatrixFeaturesKHR: cooperative_matrix),
            matrices2: cooperative_matrix2::Features::new(offered.matrices2.has_operations()),
            bfloat16: bfloat16::Features::new(
                offered.bfloat16.shader_type,
                offered.bfloat16.cooperative_matrix,
            ),
            float_controls: only!(offered.float_controls, PhysicalDeviceShaderFloatControls2FeaturesKHR:
                shader_float_controls2),
            dot_products: only!(offered.dot_products, PhysicalDeviceShaderIntegerDotProductFeatures:
                shader_integer_dot_product),
            reports: only!(offered.reports, PhysicalDevicePipelineExecutablePropertiesFeaturesKHR:
                pipeline_executable_info),
            extensions: offered.extensions,
        }
    }

    pub fn has(&self, extension: &CStr) -> bool {
        self.extensions.contains(&extension)
    }

    pub fn extensions_to_enable(&self) -> impl Iterator<Item = &'static CStr> {
        ENABLED.into_iter().filter(|name| self.has(name))
    }

    /// Links the structures that the device knows. Call it on a copy: the links stay behind.
    pub fn chain(&mut self) -> vk::PhysicalDeviceFeatures2<'_> {
        let mut chain = vk::PhysicalDeviceFeatures2::default()
            .features(self.core)
            .push_next(&mut self.core11)
            .push_next(&mut self.core12);
        let optional: [(_, &mut dyn vk::ExtendsPhysicalDeviceFeatures2); 8] = [
            (bfloat16::NAME, &mut self.bfloat16),
            (cooperative_matrix2::NAME, &mut self.matrices2),
            (ext::shader_atomic_float::NAME, &mut self.atomics),
            (ext::subgroup_size_control::NAME, &mut self.subgroups),
            (khr::cooperative_matrix::NAME, &mut self.matrices),
            (khr::shader_float_controls2::NAME, &mut self.float_controls),
            (khr::shader_integer_dot_product::NAME, &mut self.dot_products),
            (khr::pipeline_executable_properties::NAME, &mut self.reports),
        ];
        for (extension, structure) in optional {
            if self.extensions.contains(&extension) {
                chain = chain.push_next(structure);
            }
        }
        chain
    }
}
