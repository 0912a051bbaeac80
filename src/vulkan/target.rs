//! What the compiler may use of a device, from its features and limits. Drivers' faults are named here.

use ash::{khr, vk};

use super::adapter::{Properties, on, text};
use super::features::Features;
use super::result::Translate;
use super::{DeviceKind, Instance};
use crate::error::Result;
use crate::plan::{ALIGNMENT, MAX_TEXEL_BUFFERS};
use crate::target::{Family, MatrixShape, Target};

pub fn describe(
    instance: &Instance,
    device: vk::PhysicalDevice,
    kind: DeviceKind,
    features: &Features,
    properties: &Properties,
) -> Result<Target> {
    let mut target = without_matrices(kind, features, properties);
    let core12 = &features.core12;
    let needs = [
        features.matrices.cooperative_matrix,
        features.subgroups.compute_full_subgroups,
        core12.vulkan_memory_model,
    ];
    // With wider subgroups than its usual eight, lavapipe crashes while it compiles our matrix kernel.
    let crashes =
        properties.core12.driver_id == vk::DriverId::MESA_LLVMPIPE && properties.core11.subgroup_size > 8;
    if needs.into_iter().all(on) && target.subgroup_size.is_some() && !crashes {
        use vk::ComponentTypeKHR as Type;
        let functions = khr::cooperative_matrix::Instance::new(&instance.entry, &instance.raw);
        // SAFETY: the device offers the extension.
        let offers = unsafe { functions.get_physical_device_cooperative_matrix_properties(device) }
            .of("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR")?;
        let find = |input, sum| offers.iter().find_map(|offer| matrix(offer, input, sum));
        target.matrix_f16 = find(Type::FLOAT16, Type::FLOAT32).filter(|_| on(core12.shader_float16));
        target.matrix_i8 = find(Type::SINT8, Type::SINT32).filter(|_| on(core12.shader_int8));
    }
    Ok(target)
}

fn without_matrices(kind: DeviceKind, features: &Features, properties: &Properties) -> Target {
    let limits = &properties.core.limits;
    let subgroup_size = subgroup_size(features, properties);
    let mut max_workgroup_size =
        limits.max_compute_work_group_invocations.min(limits.max_compute_work_group_size[0]);
    if let Some(size) = subgroup_size.filter(|_| !properties.has_one_subgroup_size()) {
        let subgroups = properties.subgroups.max_compute_workgroup_subgroups;
        max_workgroup_size = max_workgroup_size.min(size.saturating_mul(subgroups));
    }
    let binds_texels = properties.descriptors.max_push_descriptors as usize >= MAX_TEXEL_BUFFERS
        && limits.min_texel_buffer_offset_alignment <= ALIGNMENT;
    let largest = [properties.core11.max_memory_allocation_size, properties.buffers.max_buffer_size];
    // Some drivers report the largest number that there is, which would overflow when it is rounded up.
    let largest = largest.into_iter().filter(|&size| size > 0).min().unwrap_or(1 << 30).min(1 << 40);
    Target {
        family: if kind == DeviceKind::Cpu { Family::Cpu } else { Family::Gpu },
        subgroup_size,
        max_workgroup_size,
        max_workgroup_count: limits.max_compute_work_group_count.into_iter().fold(u32::MAX, u32::min),
        shared_memory_bytes: limits.max_compute_shared_memory_size,
        max_allocation_bytes: largest / ALIGNMENT * ALIGNMENT,
        iteration_limit: is_old_lavapipe(properties).then_some(65_535),
        miscompiles_masks: is_old_lavapipe(properties),
        max_texels: if binds_texels { limits.max_texel_buffer_elements } else { 0 },
        compute_units: compute_units(kind, properties),
        int64: on(features.core.shader_int64),
        float64: on(features.core.shader_float64),
        storage8: on(features.core12.storage_buffer8_bit_access),
        storage16: on(features.core11.storage_buffer16_bit_access),
        float32_atomic_add: on(features.atomics.shader_buffer_float32_atomic_add),
        preserves_specials32: on(properties.core12.shader_signed_zero_inf_nan_preserve_float32),
        preserves_specials64: on(properties.core12.shader_signed_zero_inf_nan_preserve_float64),
        matrix_f16: None,
        matrix_i8: None,
        tuned: Vec::new(),
    }
}

fn subgroup_size(features: &Features, properties: &Properties) -> Option<u32> {
    use vk::SubgroupFeatureFlags as Operations;
    let (core, compute) = (&properties.core11, vk::ShaderStageFlags::COMPUTE);
    let shuffles = core.subgroup_supported_stages.contains(compute)
        && core.subgroup_supported_operations.contains(Operations::SHUFFLE | Operations::ARITHMETIC);
    let can_be_required = on(features.subgroups.subgroup_size_control)
        && on(features.subgroups.compute_full_subgroups)
        && properties.subgroups.required_subgroup_size_stages.contains(compute);
    (shuffles && (can_be_required || properties.has_one_subgroup_size())).then_some(core.subgroup_size)
}

/// Lavapipe in Mesa 22 has faults that it lacks in Mesa 26. The releases between have not been measured.
fn is_old_lavapipe(properties: &Properties) -> bool {
    let info = text(properties.core12.driver_info_as_c_str());
    let release = info.strip_prefix("Mesa ").and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
    properties.core12.driver_id == vk::DriverId::MESA_LLVMPIPE && release.is_none_or(|release| release < 26)
}

fn compute_units(kind: DeviceKind, Properties { amd, nvidia, .. }: &Properties) -> u32 {
    let amd =
        amd.shader_engine_count * amd.shader_arrays_per_engine_count * amd.compute_units_per_shader_array;
    match (kind, amd.max(nvidia.shader_sm_count)) {
        (DeviceKind::Cpu, _) => std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32),
        (DeviceKind::DiscreteGpu, 0) => 32,
        (_, 0) => 8,
        (_, reported) => reported,
    }
}

fn matrix(
    offer: &vk::CooperativeMatrixPropertiesKHR,
    input: vk::ComponentTypeKHR,
    sum: vk::ComponentTypeKHR,
) -> Option<MatrixShape> {
    let shape = MatrixShape { rows: offer.m_size, columns: offer.n_size, depth: offer.k_size };
    let fits = [offer.a_type, offer.b_type, offer.c_type, offer.result_type] == [input, input, sum, sum];
    (fits && offer.scope == vk::ScopeKHR::SUBGROUP && !on(offer.saturating_accumulation)).then_some(shape)
}
