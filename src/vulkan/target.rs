//! What the compiler may use of a device, from its features and limits. Drivers' faults are named here.

use ash::{khr, vk};

use super::adapter::{Properties, on, text};
use super::features::Features;
use super::result::Translate;
use super::{DeviceKind, Instance};
use crate::error::Result;
use crate::ir::Element;
use crate::plan::{ALIGNMENT, MAX_TEXEL_BUFFERS};
use crate::target::{Architecture, Capabilities, Costs, Family, MatrixUnit, Quirks, Target};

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
    if needs.into_iter().all(on) && target.capabilities.subgroup_size().is_some() && !crashes {
        use vk::ComponentTypeKHR as Type;
        let functions = khr::cooperative_matrix::Instance::new(&instance.entry, &instance.raw);
        // SAFETY: the device offers the extension.
        let offers = unsafe { functions.get_physical_device_cooperative_matrix_properties(device) }
            .of("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR")?;
        let find = |types, elements| offers.iter().find_map(|offer| matrix(offer, types, elements));
        let float16 = find([Type::FLOAT16, Type::FLOAT32], [Element::F16, Element::F32]);
        let int8 = find([Type::SINT8, Type::SINT32], [Element::Signed(8), Element::I32]);
        let units = [float16.filter(|_| on(core12.shader_float16)), int8.filter(|_| on(core12.shader_int8))];
        target.capabilities.matrix_units = units.into_iter().flatten().collect();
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
    let (core12, is_cpu) = (&properties.core12, kind == DeviceKind::Cpu);
    let capabilities = Capabilities {
        subgroup_sizes: subgroup_size.into_iter().collect(),
        max_workgroup_subgroups: max_workgroup_size / subgroup_size.unwrap_or(1),
        max_workgroup_size,
        max_workgroup_count: limits.max_compute_work_group_count.into_iter().fold(u32::MAX, u32::min),
        shared_memory_bytes: limits.max_compute_shared_memory_size,
        max_allocation_bytes: largest / ALIGNMENT * ALIGNMENT,
        max_texels: if binds_texels { limits.max_texel_buffer_elements } else { 0 },
        int64: on(features.core.shader_int64),
        float64: on(features.core.shader_float64),
        storage8: on(features.core12.storage_buffer8_bit_access),
        storage16: on(features.core11.storage_buffer16_bit_access),
        float32_atomic_add: on(features.atomics.shader_buffer_float32_atomic_add),
        preserves_specials32: on(properties.core12.shader_signed_zero_inf_nan_preserve_float32),
        preserves_specials64: on(properties.core12.shader_signed_zero_inf_nan_preserve_float64),
        // CPU drivers use the processor's own instructions.
        exact_division: is_cpu,
        rounds_to_even32: on(core12.shader_rounding_mode_rte_float32),
        rounds_to_even64: on(core12.shader_rounding_mode_rte_float64),
        preserves_subnormals16: on(core12.shader_denorm_preserve_float16)
            && core12.denorm_behavior_independence == vk::ShaderFloatControlsIndependence::ALL,
        float_controls2: on(features.float_controls.shader_float_controls2),
        matrix_units: Vec::new(),
    };
    let quirks = Quirks {
        iteration_limit: is_old_lavapipe(properties).then_some(65_535),
        miscompiles_masks: is_old_lavapipe(properties),
        slow_matrix_units: false,
        mistranslates_no_contraction: core12.driver_id == vk::DriverId::MOLTENVK,
    };
    let (family, architecture) =
        if is_cpu { (Family::Cpu, Architecture::Cpu) } else { (Family::Gpu, Architecture::OtherGpu) };
    let costs = Costs::of(architecture, compute_units(kind, properties));
    Target { family, capabilities, quirks, costs, tuned: Vec::new() }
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
    [input, sum]: [vk::ComponentTypeKHR; 2],
    elements: [Element; 2],
) -> Option<MatrixUnit> {
    let shape = MatrixUnit {
        input: elements[0],
        sum: elements[1],
        rows: offer.m_size,
        columns: offer.n_size,
        depth: offer.k_size,
    };
    let fits = [offer.a_type, offer.b_type, offer.c_type, offer.result_type] == [input, input, sum, sum];
    (fits && offer.scope == vk::ScopeKHR::SUBGROUP && !on(offer.saturating_accumulation)).then_some(shape)
}
