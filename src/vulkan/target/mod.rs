//! Turns what a driver reports into the [`Target`] that the compiler sees. Drivers' faults are named here.

mod architecture;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use ash::vk;

use super::adapter::{on, text};
use super::features::Features;
use super::properties::Properties;
use crate::ir::Element;
use crate::plan::{ALIGNMENT, MAX_TEXEL_BUFFERS};
use crate::target::{Architecture, Capabilities, Costs, MatrixUnit, Quirks, Target};

pub fn describe(features: &Features, properties: &Properties) -> Target {
    let (architecture, compute_units) = architecture::identify(properties);
    Target::new(
        capabilities(features, properties),
        quirks(architecture, properties),
        Costs::of(architecture, compute_units),
    )
}

fn capabilities(features: &Features, properties: &Properties) -> Capabilities {
    use vk::ShaderFloatControlsIndependence as Independence;
    let (limits, core12) = (&properties.core.limits, &properties.core12);
    let max_workgroup_size =
        limits.max_compute_work_group_invocations.min(limits.max_compute_work_group_size[0]);
    let subgroup_sizes = subgroup_sizes(features, properties);
    let mut max_workgroup_subgroups = subgroup_sizes.iter().min().map_or(0, |size| max_workgroup_size / size);
    // The driver's limit binds only a pipeline that requires a size.
    if properties.can_require_subgroup_size(features) {
        max_workgroup_subgroups =
            max_workgroup_subgroups.min(properties.subgroups.max_compute_workgroup_subgroups);
    }
    let binds_texels = properties.descriptors.max_push_descriptors as usize >= MAX_TEXEL_BUFFERS
        && limits.min_texel_buffer_offset_alignment <= ALIGNMENT;
    // A limit such as `u64::MAX` would overflow when it is rounded up.
    let reported = |size: u64| (size > 0).then(|| size.min(1 << 40) / ALIGNMENT * ALIGNMENT);
    let allocation = reported(properties.core11.max_memory_allocation_size);
    let max_buffer_bytes = reported(properties.buffers.max_buffer_size).or(allocation).unwrap_or(1 << 30);
    let is_cpu = properties.core.device_type == vk::PhysicalDeviceType::CPU;
    // `32_BIT_ONLY` ties f16 to f64, and `NONE` ties all three (VUID-RuntimeSpirv 06289 to 06292).
    let ties_rounding = core12.rounding_mode_independence != Independence::ALL
        && on(core12.shader_rounding_mode_rte_float32)
        && on(core12.shader_rounding_mode_rte_float64);
    let ties_subnormals = core12.denorm_behavior_independence == Independence::TYPE_32_ONLY
        && on(core12.shader_denorm_preserve_float64);
    Capabilities {
        matrix_units: if subgroup_sizes.is_empty() { Vec::new() } else { matrix_units(features, properties) },
        // They need SPIR-V 1.6, in which a subgroup's size may vary unless the pipeline requires one.
        matrix_operations: features.matrices2.has_operations()
            && properties.core.api_version >= vk::API_VERSION_1_3
            && (properties.can_require_subgroup_size(features) || properties.has_one_subgroup_size()),
        subgroup_sizes,
        max_workgroup_subgroups,
        max_workgroup_size,
        max_workgroup_count: limits.max_compute_work_group_count.into_iter().fold(u32::MAX, u32::min),
        shared_memory_bytes: limits.max_compute_shared_memory_size,
        max_allocation_bytes: allocation.map_or(max_buffer_bytes, |size| size.min(max_buffer_bytes)),
        max_buffer_bytes,
        read_alignment: read_alignment(properties),
        max_texels: if binds_texels { limits.max_texel_buffer_elements } else { 0 },
        int64: on(features.core.shader_int64),
        float64: on(features.core.shader_float64),
        storage8: on(features.core12.storage_buffer8_bit_access),
        storage16: on(features.core11.storage_buffer16_bit_access),
        float32_atomic_add: on(features.atomics.shader_buffer_float32_atomic_add),
        // CPU drivers use the processor's own instructions.
        exact_division: is_cpu,
        preserves_specials32: on(core12.shader_signed_zero_inf_nan_preserve_float32),
        preserves_specials64: on(core12.shader_signed_zero_inf_nan_preserve_float64),
        // A kernel declares these for one width alone, so that width must be independent of the others.
        rounds_to_even32: on(core12.shader_rounding_mode_rte_float32)
            && core12.rounding_mode_independence != Independence::NONE,
        rounds_to_even64: on(core12.shader_rounding_mode_rte_float64)
            && core12.rounding_mode_independence == Independence::ALL,
        rounds_to_even16: on(features.core12.shader_float16)
            && on(core12.shader_rounding_mode_rte_float16)
            && on(core12.shader_signed_zero_inf_nan_preserve_float16)
            && (core12.rounding_mode_independence == Independence::ALL || ties_rounding),
        ties_rounding,
        preserves_subnormals16: on(core12.shader_denorm_preserve_float16)
            && (core12.denorm_behavior_independence == Independence::ALL || ties_subnormals),
        ties_subnormals,
        integer_dot_product: on(features.dot_products.shader_integer_dot_product)
            && (is_cpu || on(properties.dot_products.integer_dot_product4x8_bit_packed_signed_accelerated)),
        float_controls2: on(features.float_controls.shader_float_controls2),
    }
}

/// Only a device that imports the host's memory has anything to gain from less than 16.
fn read_alignment(properties: &Properties) -> u32 {
    use vk::{DriverId, PhysicalDeviceType as Type};
    let is_unified = [Type::CPU, Type::INTEGRATED_GPU].contains(&properties.core.device_type);
    // NVIDIA's GPUs would split every wide load, and Metal has no way to declare less.
    let needs_whole_vectors = [DriverId::NVIDIA_PROPRIETARY, DriverId::MESA_NVK, DriverId::MOLTENVK]
        .contains(&properties.core12.driver_id);
    if is_unified && properties.imports_read_only_pages() && !needs_whole_vectors {
        8
    } else {
        ALIGNMENT as u32
    }
}

fn subgroup_sizes(features: &Features, properties: &Properties) -> Vec<u32> {
    use vk::SubgroupFeatureFlags as Operations;
    let (core11, usual) = (&properties.core11, properties.core11.subgroup_size);
    let shuffles = core11.subgroup_supported_stages.contains(vk::ShaderStageFlags::COMPUTE)
        && core11.subgroup_supported_operations.contains(Operations::SHUFFLE | Operations::ARITHMETIC);
    // Metal picks each kernel's width itself. Only on Apple's own GPUs is that always the reported one.
    let varies = properties.core12.driver_id == vk::DriverId::MOLTENVK && !architecture::is_apple(properties);
    // Full subgroups have the usual size, unless the pipeline requires another.
    let are_full = on(features.subgroups.compute_full_subgroups) && !varies;
    if !shuffles || !(are_full || properties.has_one_subgroup_size()) {
        return Vec::new();
    }
    let mut sizes = vec![usual];
    if properties.can_require_subgroup_size(features) {
        let range = properties.subgroups.min_subgroup_size..=properties.subgroups.max_subgroup_size;
        sizes
            .extend((0..8).rev().map(|bits| 1 << bits).filter(|size| range.contains(size) && *size != usual));
    }
    sizes
}

/// For each type, the largest shape comes first: it loads the least for each multiplication.
fn matrix_units(features: &Features, properties: &Properties) -> Vec<MatrixUnit> {
    use vk::ComponentTypeKHR as Type;
    let core12 = &features.core12;
    // With wider subgroups than its usual eight, lavapipe crashes while it compiles our matrix kernel. It
    // spreads a matrix of 8x8 over all the lanes: see `CMAT_LEN` in Mesa's `lvp_nir_lower_cooperative_matrix.c`.
    let crashes =
        properties.core12.driver_id == vk::DriverId::MESA_LLVMPIPE && properties.core11.subgroup_size > 8;
    if crashes || !on(features.subgroups.compute_full_subgroups) || !on(core12.vulkan_memory_model) {
        return Vec::new();
    }
    let kinds = [
        (core12.shader_float16, [Type::FLOAT16, Type::FLOAT32], [Element::F16, Element::F32]),
        (
            features.bfloat16.cooperative_matrix,
            [super::bfloat16::COMPONENT_TYPE, Type::FLOAT32],
            [Element::BF16, Element::F32],
        ),
        (core12.shader_int8, [Type::SINT8, Type::SINT32], [Element::Signed(8), Element::I32]),
    ];
    let shapes = |(_, types, elements)| {
        let offers = properties.matrices.iter();
        let mut units: Vec<_> = offers.filter_map(|offer| matrix_unit(offer, types, elements)).collect();
        units.sort_by_key(|unit| Reverse((unit.rows * unit.columns, unit.depth, unit.rows)));
        units.dedup();
        units
    };
    kinds.into_iter().filter(|&(arithmetic, ..)| on(arithmetic)).flat_map(shapes).collect()
}

fn matrix_unit(
    offer: &vk::CooperativeMatrixPropertiesKHR,
    [input, sum]: [vk::ComponentTypeKHR; 2],
    elements: [Element; 2],
) -> Option<MatrixUnit> {
    let unit = MatrixUnit {
        input: elements[0],
        sum: elements[1],
        rows: offer.m_size,
        columns: offer.n_size,
        depth: offer.k_size,
    };
    let fits = [offer.a_type, offer.b_type, offer.c_type, offer.result_type] == [input, input, sum, sum];
    (fits && offer.scope == vk::ScopeKHR::SUBGROUP && !on(offer.saturating_accumulation)).then_some(unit)
}

fn quirks(architecture: Architecture, properties: &Properties) -> Quirks {
    let driver = properties.core12.driver_id;
    // RDNA3 brought both matrix units and dot products of mixed signs; only the second is reported truly.
    let emulated_by_amd = [vk::DriverId::AMD_PROPRIETARY, vk::DriverId::AMD_OPEN_SOURCE].contains(&driver)
        && !on(properties.dot_products.integer_dot_product4x8_bit_packed_mixed_signedness_accelerated);
    Quirks {
        iteration_limit: is_old_lavapipe(properties).then_some(65_535),
        miscompiles_masks: is_old_lavapipe(properties),
        slow_matrix_units: !properties.matrices.is_empty()
            && (architecture == Architecture::IntelXe || emulated_by_amd),
        mistranslates_no_contraction: driver == vk::DriverId::MOLTENVK,
        slow_shuffles: driver == vk::DriverId::MESA_PANVK,
        slow_to_compile_barriers: driver == vk::DriverId::GOOGLE_SWIFTSHADER,
    }
}

/// Lavapipe in Mesa 22 has faults that it lacks in Mesa 26. The releases between have not been measured.
fn is_old_lavapipe(properties: &Properties) -> bool {
    let info = text(properties.core12.driver_info_as_c_str());
    let release = info.strip_prefix("Mesa ").and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
    properties.core12.driver_id == vk::DriverId::MESA_LLVMPIPE && release.is_none_or(|release| release < 26)
}
