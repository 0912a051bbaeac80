//! What mocked drivers are taken for. The rigs check real ones; most of these are drivers that they lack.

use std::ffi::CString;

use ash::vk::{self, ComponentTypeKHR as Type, DriverId, ShaderFloatControlsIndependence as Independence};

use super::architecture::{AMD, APPLE, ARM, INTEL, NVIDIA, QUALCOMM};
use super::*;
use crate::target::Family;

struct Mock {
    features: Features,
    properties: Properties,
}

/// An integrated GPU that offers everything, with the least, the usual and the greatest subgroup size.
fn gpu(vendor: u32, driver: DriverId, [least, usual, greatest]: [u32; 3]) -> Mock {
    let (mut features, mut properties) = (Features::default(), Properties::default());
    features.subgroups = features.subgroups.subgroup_size_control(true).compute_full_subgroups(true);
    features.core12 = features.core12.vulkan_memory_model(true).shader_float16(true).shader_int8(true);
    properties.core.vendor_id = vendor;
    properties.core.device_type = vk::PhysicalDeviceType::INTEGRATED_GPU;
    properties.core.limits.max_compute_work_group_invocations = 1024;
    properties.core.limits.max_compute_work_group_size = [1024; 3];
    properties.core11 = (properties.core11.subgroup_size(usual))
        .subgroup_supported_stages(vk::ShaderStageFlags::COMPUTE)
        .subgroup_supported_operations(vk::SubgroupFeatureFlags::from_raw(0xff));
    properties.core12.driver_id = driver;
    properties.subgroups = (properties.subgroups.min_subgroup_size(least).max_subgroup_size(greatest))
        .max_compute_workgroup_subgroups(u32::MAX)
        .required_subgroup_size_stages(vk::ShaderStageFlags::COMPUTE);
    Mock { features, properties }
}

impl Mock {
    fn with(mut self, change: impl FnOnce(&mut Properties)) -> Self {
        change(&mut self.properties);
        self
    }

    fn named(self, name: &str) -> Self {
        self.with(|it| it.core = it.core.device_name(&CString::new(name).unwrap()).unwrap())
    }

    fn offering(self, [input, sum]: [Type; 2], [m, n, k]: [u32; 3]) -> Self {
        let shape = vk::CooperativeMatrixPropertiesKHR::default().m_size(m).n_size(n).k_size(k);
        let offer = shape.a_type(input).b_type(input).c_type(sum).result_type(sum);
        self.with(|it| it.matrices.push(offer.scope(vk::ScopeKHR::SUBGROUP)))
    }

    fn target(&self) -> Target {
        describe(&self.features, &self.properties)
    }

    fn size(&self) -> (Architecture, u32) {
        let costs = self.target().costs;
        (costs.architecture, costs.compute_units)
    }
}

const F16: [Type; 2] = [Type::FLOAT16, Type::FLOAT32];

#[test]
fn open_and_closed_drivers_give_the_same_architecture() {
    use Architecture::*;
    let amd = [DriverId::MESA_RADV, DriverId::AMD_PROPRIETARY];
    let intel = [DriverId::INTEL_OPEN_SOURCE_MESA, DriverId::INTEL_PROPRIETARY_WINDOWS];
    for (vendor, drivers, sizes, expected) in [
        (AMD, amd, [64, 64, 64], AmdGcn),
        (AMD, amd, [32, 64, 64], AmdRdna),
        (INTEL, intel, [8, 32, 32], IntelXe),
        (INTEL, intel, [16, 32, 32], IntelXe2),
        (NVIDIA, [DriverId::MESA_NVK, DriverId::NVIDIA_PROPRIETARY], [32; 3], Nvidia),
        (QUALCOMM, [DriverId::MESA_TURNIP, DriverId::QUALCOMM_PROPRIETARY], [64, 64, 128], Adreno),
        (ARM, [DriverId::MESA_PANVK, DriverId::ARM_PROPRIETARY], [16; 3], Mali),
        (0x14e4, [DriverId::MESA_V3DV, DriverId::BROADCOM_PROPRIETARY], [16; 3], OtherGpu),
    ] {
        for driver in drivers {
            let target = gpu(vendor, driver, sizes).target();
            assert_eq!((target.costs.architecture, target.family), (expected, Family::Gpu), "{driver:?}");
            assert_eq!(target.quirks.slow_shuffles, driver == DriverId::MESA_PANVK);
        }
    }
}

#[test]
fn reported_compute_units_are_believed() {
    let radeon = gpu(AMD, DriverId::AMD_PROPRIETARY, [32, 64, 64]).with(|it| {
        it.amd = it.amd.shader_engine_count(4).shader_arrays_per_engine_count(2);
        it.amd.compute_units_per_shader_array = 10;
    });
    assert_eq!(radeon.size().1, 80);
    assert_eq!(radeon.with(|it| it.amd2.active_compute_unit_count = 72).size().1, 72);
    let geforce = gpu(NVIDIA, DriverId::NVIDIA_PROPRIETARY, [32; 3]);
    assert_eq!(geforce.with(|it| it.nvidia.shader_sm_count = 132).size().1, 132);
    let mali = gpu(ARM, DriverId::ARM_PROPRIETARY, [16; 3]).named("Mali-G610 MC4");
    assert_eq!(mali.size().1, 4);
    assert_eq!(mali.with(|it| it.arm.shader_core_count = 11).size().1, 11);
}

#[test]
fn other_chips_are_sized_by_their_class() {
    for (name, cores) in
        [("Apple M1", 8), ("Apple M1 Ultra", 64), ("Apple M4 Max", 40), ("Apple A17 Pro GPU", 5)]
    {
        assert_eq!(
            gpu(APPLE, DriverId::MOLTENVK, [4, 32, 32]).named(name).size(),
            (Architecture::Apple, cores)
        );
    }
    let honeykrisp = gpu(0x10005, DriverId::MESA_AGXV, [32; 3]).named("Apple M1 Pro (G13S C0)");
    assert_eq!(honeykrisp.size(), (Architecture::Apple, 16));
    for (name, processors) in [("Adreno (TM) 619", 1), ("Turnip Adreno (TM) 660", 3), ("Adreno X1-85", 6)] {
        assert_eq!(gpu(QUALCOMM, DriverId::MESA_TURNIP, [64; 3]).named(name).size().1, processors);
    }
    for (id, cores) in [(0x3e92, 2), (0x9a49, 6), (0x56a5, 8), (0x56a0, 32), (0xe20b, 20)] {
        let intel = gpu(INTEL, DriverId::INTEL_PROPRIETARY_WINDOWS, [8, 32, 32]);
        assert_eq!(intel.with(|it| it.core.device_id = id).size().1, cores, "{id:x}");
    }
}

#[test]
fn every_size_that_can_be_required_is_listed_with_its_limit() {
    let intel = gpu(INTEL, DriverId::INTEL_OPEN_SOURCE_MESA, [8, 16, 32]);
    let found = intel.with(|it| it.subgroups.max_compute_workgroup_subgroups = 16).target().capabilities;
    assert_eq!(found.subgroup_sizes, [16, 32, 8]);
    assert_eq!((found.max_workgroup_subgroups, found.max_workgroup_size), (16, 1024));
    let unlimited = gpu(AMD, DriverId::MESA_RADV, [32, 64, 64]).target().capabilities;
    assert_eq!(unlimited.max_workgroup_subgroups, 32);
}

#[test]
fn full_subgroups_have_the_usual_size_where_none_can_be_required() {
    let metal = |vendor| {
        gpu(vendor, DriverId::MOLTENVK, [4, 32, 32]).with(|it| {
            it.subgroups.required_subgroup_size_stages = vk::ShaderStageFlags::empty();
            it.subgroups.max_compute_workgroup_subgroups = 1;
        })
    };
    let mut apple = metal(APPLE);
    let found = apple.target().capabilities;
    assert_eq!((found.subgroup_sizes, found.max_workgroup_subgroups), (vec![32], 32));
    assert!(!apple.properties.can_require_subgroup_size(&apple.features));
    apple.features.subgroups.compute_full_subgroups = vk::FALSE;
    for unsure in [apple, metal(INTEL)] {
        assert!(unsure.target().capabilities.subgroup_sizes.is_empty());
    }
}

#[test]
fn the_largest_matrix_unit_of_each_type_comes_first() {
    let int8 = [Type::SINT8, Type::SINT32];
    let geforce = gpu(NVIDIA, DriverId::NVIDIA_PROPRIETARY, [32; 3])
        .offering(int8, [16, 8, 32])
        .offering(F16, [16, 8, 8])
        .offering([Type::FLOAT16; 2], [32, 32, 16])
        .offering(F16, [16, 16, 16])
        .offering(F16, [16, 8, 16])
        .offering(int8, [16, 16, 32]);
    let units = geforce.target().capabilities.matrix_units;
    let shapes: Vec<_> =
        units.iter().map(|unit| [unit.input.bits(), unit.rows, unit.columns, unit.depth]).collect();
    assert_eq!(shapes, [[16, 16, 16, 16], [16, 16, 8, 16], [16, 16, 8, 8], [8, 16, 16, 32], [8, 16, 8, 32]]);
}

#[test]
fn bf16_matrix_units_need_their_feature() {
    let types = [crate::vulkan::bfloat16::COMPONENT_TYPE, Type::FLOAT32];
    let mut geforce = gpu(NVIDIA, DriverId::NVIDIA_PROPRIETARY, [32; 3]).offering(types, [16; 3]);
    assert_eq!(geforce.target().capabilities.matrix_units, []);
    geforce.features.bfloat16.cooperative_matrix = vk::TRUE;
    assert!(geforce.target().capabilities.matrix_unit(Element::BF16).is_some());
}

#[test]
fn matrix_operations_need_their_features_and_vulkan_1_3() {
    let has_them = |has_features, version| {
        let mut geforce = gpu(NVIDIA, DriverId::NVIDIA_PROPRIETARY, [32; 3]).offering(F16, [16; 3]);
        geforce.features.matrices2 = crate::vulkan::cooperative_matrix2::Features::new(has_features);
        geforce.properties.core.api_version = version;
        geforce.target().capabilities.matrix_operations
    };
    assert!(has_them(true, vk::API_VERSION_1_3));
    assert!(!has_them(true, vk::API_VERSION_1_2) && !has_them(false, vk::API_VERSION_1_3));
}

#[test]
fn matrix_units_are_slow_before_xe2_and_where_amd_emulates_them() {
    let is_slow = |mock: Mock| mock.offering(F16, [16; 3]).target().quirks.slow_matrix_units;
    assert!(is_slow(gpu(INTEL, DriverId::INTEL_OPEN_SOURCE_MESA, [8, 32, 32])));
    assert!(!is_slow(gpu(INTEL, DriverId::INTEL_OPEN_SOURCE_MESA, [16, 32, 32])));
    assert!(!is_slow(gpu(AMD, DriverId::MESA_RADV, [32, 64, 64])));
    for driver in [DriverId::AMD_PROPRIETARY, DriverId::AMD_OPEN_SOURCE] {
        assert!(is_slow(gpu(AMD, driver, [32, 64, 64])));
        let rdna3 = gpu(AMD, driver, [32, 64, 64]).with(|it| {
            it.dot_products.integer_dot_product4x8_bit_packed_mixed_signedness_accelerated = vk::TRUE;
        });
        assert!(!is_slow(rdna3));
    }
}

#[test]
fn a_float_control_needs_its_width_to_be_independent() {
    for (independence, expected) in [
        (Independence::ALL, [true, true, true]),
        (Independence::TYPE_32_ONLY, [false, true, false]),
        (Independence::NONE, [false, false, false]),
    ] {
        let mock = gpu(AMD, DriverId::MESA_RADV, [64; 3]).with(|it| {
            it.core12 = (it.core12.shader_denorm_preserve_float16(true))
                .shader_rounding_mode_rte_float32(true)
                .shader_rounding_mode_rte_float64(true)
                .denorm_behavior_independence(independence)
                .rounding_mode_independence(independence);
        });
        let found = mock.target().capabilities;
        assert_eq!([found.preserves_subnormals16, found.rounds_to_even32, found.rounds_to_even64], expected);
    }
}

#[test]
fn f16_takes_the_widths_that_are_tied_to_it_along() {
    for (independence, has_modes64, expected) in [
        (Independence::ALL, false, [true, false, true, false]),
        (Independence::TYPE_32_ONLY, true, [true, true, true, true]),
        (Independence::TYPE_32_ONLY, false, [false, false, false, false]),
        // Keeping f32's subnormals would be slow.
        (Independence::NONE, true, [true, true, false, false]),
    ] {
        let mock = gpu(AMD, DriverId::MESA_RADV, [64; 3]).with(|it| {
            it.core12 = (it.core12.shader_denorm_preserve_float16(true))
                .shader_denorm_preserve_float64(has_modes64)
                .shader_signed_zero_inf_nan_preserve_float16(true)
                .shader_rounding_mode_rte_float16(true)
                .shader_rounding_mode_rte_float32(true)
                .shader_rounding_mode_rte_float64(has_modes64)
                .denorm_behavior_independence(independence)
                .rounding_mode_independence(independence);
        });
        let it = mock.target().capabilities;
        assert_eq!(
            [it.rounds_to_even16, it.ties_rounding, it.preserves_subnormals16, it.ties_subnormals],
            expected
        );
    }
}
