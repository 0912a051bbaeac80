//! What a caller has enabled on its device, read from its `VkDeviceCreateInfo`. Kernels use nothing else.

use std::ffi::{CStr, CString};
use std::slice;

use ash::vk::{self, TaggedStructure};

use super::adapter::on;
use super::features::Features;
use super::{bfloat16, cooperative_matrix2};
use crate::error::{Result, ensure};

#[derive(Clone)]
pub struct Enabled {
    pub api_version: u32,
    pub extensions: Vec<CString>,
    pub features: Features,
}

impl Enabled {
    /// Also checks that the device has the queue, and what no kernel can do without.
    ///
    /// # Safety
    /// `vkCreateDevice` would take `info`.
    pub unsafe fn read(
        info: &vk::DeviceCreateInfo,
        api_version: u32,
        (family, index): (u32, u32),
    ) -> Result<Self> {
        ensure!(
            info.s_type == vk::StructureType::DEVICE_CREATE_INFO,
            InvalidArgument,
            "`create_info` is not a VkDeviceCreateInfo"
        );
        // SAFETY: the caller's promise.
        let (queues, extensions, features) = unsafe {
            let names = list(info.pp_enabled_extension_names, info.enabled_extension_count);
            let extensions = names.iter().map(|&name| CStr::from_ptr(name).to_owned()).collect();
            (list(info.p_queue_create_infos, info.queue_create_info_count), extensions, features(info))
        };
        let has_queue = |queues: &vk::DeviceQueueCreateInfo| {
            queues.queue_family_index == family && index < queues.queue_count && queues.flags.is_empty()
        };
        ensure!(
            queues.iter().any(has_queue),
            InvalidArgument,
            "the VkDevice has no queue {index} in family {family}"
        );
        let core12 = &features.core12;
        let needs = [
            (on(core12.buffer_device_address), "bufferDeviceAddress"),
            (on(core12.timeline_semaphore), "timelineSemaphore"),
            // The memory model alone forbids device-wide atomics, even in kernels that do not use it.
            (
                !on(core12.vulkan_memory_model) || on(core12.vulkan_memory_model_device_scope),
                "vulkanMemoryModelDeviceScope, as it enables vulkanMemoryModel",
            ),
        ];
        for (is_met, feature) in needs {
            ensure!(is_met, FailedPrecondition, "the VkDevice must enable {feature}");
        }
        Ok(Self { api_version, extensions, features })
    }
}

/// # Safety
/// `start` points to `count` values that last for `'a`, unless that is zero.
unsafe fn list<'a, T>(start: *const T, count: u32) -> &'a [T] {
    // SAFETY: the caller's promise.
    if count == 0 { &[] } else { unsafe { slice::from_raw_parts(start, count as usize) } }
}

/// A feature may come in its extension's structure, or in that of the release that took it in.
///
/// # Safety
/// As for [`Enabled::read`].
unsafe fn features(info: &vk::DeviceCreateInfo) -> Features {
    let mut all = Features::default();
    // SAFETY: the caller's promise. Each link is the structure that its type says.
    unsafe {
        all.core = info.p_enabled_features.as_ref().copied().unwrap_or_default();
        let mut next = info.p_next.cast::<vk::BaseInStructure>();
        while let Some(link) = next.as_ref() {
            macro_rules! take {
                ($($structure:ident => $part:ident: $($field:ident),+;)+) => {$(
                    if link.s_type == vk::$structure::STRUCTURE_TYPE {
                        $(all.$part.$field = (*next.cast::<vk::$structure>()).$field;)+
                    }
                )+};
            }
            take! {
                PhysicalDeviceVulkan11Features => core11: storage_buffer16_bit_access;
                PhysicalDevice16BitStorageFeatures => core11: storage_buffer16_bit_access;
                PhysicalDeviceVulkan12Features => core12: buffer_device_address, timeline_semaphore,
                    storage_buffer8_bit_access, shader_int8, shader_float16, shader_subgroup_extended_types,
                    shader_buffer_int64_atomics, vulkan_memory_model, vulkan_memory_model_device_scope;
                PhysicalDeviceBufferDeviceAddressFeatures => core12: buffer_device_address;
                PhysicalDeviceTimelineSemaphoreFeatures => core12: timeline_semaphore;
                PhysicalDevice8BitStorageFeatures => core12: storage_buffer8_bit_access;
                PhysicalDeviceShaderFloat16Int8Features => core12: shader_int8, shader_float16;
                PhysicalDeviceShaderSubgroupExtendedTypesFeatures => core12: shader_subgroup_extended_types;
                PhysicalDeviceShaderAtomicInt64Features => core12: shader_buffer_int64_atomics;
                PhysicalDeviceVulkanMemoryModelFeatures => core12: vulkan_memory_model, vulkan_memory_model_device_scope;
                PhysicalDeviceVulkan13Features => subgroups: subgroup_size_control, compute_full_subgroups;
                PhysicalDeviceSubgroupSizeControlFeatures => subgroups: subgroup_size_control, compute_full_subgroups;
                PhysicalDeviceVulkan13Features => dot_products: shader_integer_dot_product;
                PhysicalDeviceShaderIntegerDotProductFeatures => dot_products: shader_integer_dot_product;
                PhysicalDeviceShaderAtomicFloatFeaturesEXT => atomics:
                    shader_buffer_float32_atomics, shader_buffer_float32_atomic_add;
                PhysicalDeviceCooperativeMatrixFeaturesKHR => matrices: cooperative_matrix;
                PhysicalDeviceShaderFloatControls2FeaturesKHR => float_controls: shader_float_controls2;
                PhysicalDevicePipelineExecutablePropertiesFeaturesKHR => reports: pipeline_executable_info;
            }
            match link.s_type {
                vk::StructureType::PHYSICAL_DEVICE_FEATURES_2 => {
                    all.core = (*next.cast::<vk::PhysicalDeviceFeatures2>()).features;
                }
                bfloat16::STRUCTURE_TYPE => all.bfloat16 = *next.cast(),
                cooperative_matrix2::STRUCTURE_TYPE => all.matrices2 = *next.cast(),
                _ => {}
            }
            next = link.p_next;
        }
    }
    all
}
