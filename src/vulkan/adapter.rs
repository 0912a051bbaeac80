//! A physical device, described once as plain data. Driver quirks are named here.

use std::ffi::{CStr, FromBytesUntilNulError};
use std::sync::Arc;

use ash::{amd, ext, khr, nv, vk};

use super::Instance;
use super::features::Features;
use super::result::Translate;
use crate::error::{Result, ensure, error};
use crate::plan::{ALIGNMENT, MAX_TEXEL_BUFFERS};
use crate::target::{Family, MatrixShape, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum DeviceKind {
    Other = 0,
    IntegratedGpu = 1,
    DiscreteGpu = 2,
    VirtualGpu = 3,
    Cpu = 4,
}

impl DeviceKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Other => "other",
            Self::IntegratedGpu => "integrated GPU",
            Self::DiscreteGpu => "discrete GPU",
            Self::VirtualGpu => "virtual GPU",
            Self::Cpu => "CPU",
        }
    }
}

pub struct Adapter {
    pub name: String,
    pub kind: DeviceKind,
    /// The driver's name and version, for people.
    pub driver: String,
    pub target: Target,
    /// RADV's null device compiles for a GPU that is not there, and crashes on any attempt to run.
    pub compiles_only: bool,
    pub(super) instance: Arc<Instance>,
    pub(super) raw: vk::PhysicalDevice,
    pub(super) features: Features,
    pub(super) properties: Properties,
    pub(super) memory: vk::PhysicalDeviceMemoryProperties,
    pub(super) queue_family: u32,
    pub(super) timestamp_bits: u32,
}

/// A structure whose extension is missing stays zero. The links between them are never followed.
#[derive(Default)]
pub(super) struct Properties {
    pub core: vk::PhysicalDeviceProperties,
    pub core11: vk::PhysicalDeviceVulkan11Properties<'static>,
    pub core12: vk::PhysicalDeviceVulkan12Properties<'static>,
    pub subgroups: vk::PhysicalDeviceSubgroupSizeControlProperties<'static>,
    pub imports: vk::PhysicalDeviceExternalMemoryHostPropertiesEXT<'static>,
    descriptors: vk::PhysicalDevicePushDescriptorPropertiesKHR<'static>,
    buffers: vk::PhysicalDeviceMaintenance4Properties<'static>,
    amd: vk::PhysicalDeviceShaderCorePropertiesAMD<'static>,
    nvidia: vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV<'static>,
}

impl Adapter {
    pub(super) fn describe(instance: &Arc<Instance>, raw: vk::PhysicalDevice) -> Result<Self> {
        // SAFETY: the device is this instance's.
        let (core, memory, families) = unsafe {
            (
                instance.raw.get_physical_device_properties(raw),
                instance.raw.get_physical_device_memory_properties(raw),
                instance.raw.get_physical_device_queue_family_properties(raw),
            )
        };
        let name = text(core.device_name_as_c_str());
        let compiles_only = name.starts_with("Null hardware");
        ensure!(core.api_version >= vk::API_VERSION_1_2, Unavailable, "{name} lacks Vulkan 1.2");
        let features = Features::query(instance, raw)?;
        ensure!(
            on(features.core12.buffer_device_address),
            Unavailable,
            "{name} lacks buffer device addresses"
        );
        ensure!(on(features.core12.timeline_semaphore), Unavailable, "{name} lacks timeline semaphores");
        // Long work on a queue that also draws would stall the desktop.
        let queue_family = (0..families.len())
            .filter(|&family| families[family].queue_flags.contains(vk::QueueFlags::COMPUTE))
            .min_by_key(|&family| families[family].queue_flags.contains(vk::QueueFlags::GRAPHICS))
            .ok_or_else(|| error!(Unavailable, "{name} has no compute queue"))?;

        let properties = Properties::query(instance, raw, &features);
        let driver = &properties.core12;
        let driver =
            format!("{} {}", text(driver.driver_name_as_c_str()), text(driver.driver_info_as_c_str()));
        let kind = match core.device_type {
            vk::PhysicalDeviceType::INTEGRATED_GPU => DeviceKind::IntegratedGpu,
            vk::PhysicalDeviceType::DISCRETE_GPU => DeviceKind::DiscreteGpu,
            vk::PhysicalDeviceType::VIRTUAL_GPU => DeviceKind::VirtualGpu,
            vk::PhysicalDeviceType::CPU => DeviceKind::Cpu,
            _ => DeviceKind::Other,
        };
        let mut target = target(kind, &features, &properties);
        let core12 = &features.core12;
        let needs = [features.matrices.cooperative_matrix, features.subgroups.compute_full_subgroups];
        if needs.into_iter().all(on) && on(core12.vulkan_memory_model) && target.subgroup_size.is_some() {
            use vk::ComponentTypeKHR as Type;
            // SAFETY: the device offers the extension.
            let shapes = unsafe {
                khr::cooperative_matrix::Instance::new(&instance.entry, &instance.raw)
                    .get_physical_device_cooperative_matrix_properties(raw)
                    .of("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR")?
                    .iter()
                    .map(|shape| {
                        ([shape.a_type, shape.b_type, shape.c_type, shape.result_type], matrix(shape))
                    })
                    .collect::<Vec<_>>()
            };
            // With wider subgroups than its usual eight, lavapipe crashes while it compiles our matrix kernel.
            let usable = properties.core12.driver_id != vk::DriverId::MESA_LLVMPIPE
                || properties.core11.subgroup_size <= 8;
            let find = |input, sum| {
                shapes
                    .iter()
                    .filter(|(types, _)| *types == [input, input, sum, sum])
                    .find_map(|shape| shape.1)
            };
            target.matrix_f16 =
                find(Type::FLOAT16, Type::FLOAT32).filter(|_| usable && on(core12.shader_float16));
            target.matrix_i8 = find(Type::SINT8, Type::SINT32).filter(|_| usable && on(core12.shader_int8));
        }
        Ok(Self {
            name,
            kind,
            driver: driver.trim().to_owned(),
            target,
            compiles_only,
            instance: instance.clone(),
            raw,
            features,
            properties,
            memory,
            queue_family: queue_family as u32,
            timestamp_bits: families[queue_family].timestamp_valid_bits,
        })
    }

    /// The memory types that have all the flags, as a mask.
    pub(super) fn memory_types(&self, flags: vk::MemoryPropertyFlags) -> u32 {
        let types = self.memory.memory_types_as_slice().iter().enumerate();
        types.map(|(index, ty)| u32::from(ty.property_flags.contains(flags)) << index).sum()
    }

    pub(super) fn memory_bytes(&self) -> u64 {
        if self.kind == DeviceKind::Cpu {
            // Old lavapipe reports 2 GiB whatever the machine has.
            return crate::os::physical_memory();
        }
        let heaps = self.memory.memory_heaps_as_slice().iter();
        let local = heaps.filter(|heap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
        local.map(|heap| heap.size).max().unwrap_or(0)
    }
}

impl Properties {
    fn query(instance: &Instance, device: vk::PhysicalDevice, features: &Features) -> Self {
        let mut all = Self::default();
        let mut chain =
            vk::PhysicalDeviceProperties2::default().push_next(&mut all.core11).push_next(&mut all.core12);
        let optional: [(_, &mut dyn vk::ExtendsPhysicalDeviceProperties2); 6] = [
            (ext::subgroup_size_control::NAME, &mut all.subgroups),
            (ext::external_memory_host::NAME, &mut all.imports),
            (khr::push_descriptor::NAME, &mut all.descriptors),
            (khr::maintenance4::NAME, &mut all.buffers),
            (amd::shader_core_properties::NAME, &mut all.amd),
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
        all
    }

    pub fn has_one_subgroup_size(&self) -> bool {
        [self.subgroups.min_subgroup_size, self.subgroups.max_subgroup_size] == [self.core11.subgroup_size; 2]
    }
}

fn target(kind: DeviceKind, features: &Features, properties: &Properties) -> Target {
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

fn matrix(offer: &vk::CooperativeMatrixPropertiesKHR) -> Option<MatrixShape> {
    let shape = MatrixShape { rows: offer.m_size, columns: offer.n_size, depth: offer.k_size };
    (offer.scope == vk::ScopeKHR::SUBGROUP && !on(offer.saturating_accumulation)).then_some(shape)
}

pub(super) fn on(flag: vk::Bool32) -> bool {
    flag != vk::FALSE
}

pub(super) fn text(field: Result<&CStr, FromBytesUntilNulError>) -> String {
    field.unwrap_or_default().to_string_lossy().into_owned()
}
