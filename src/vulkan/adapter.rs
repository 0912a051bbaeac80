//! A physical device, described once as plain data.

use std::ffi::{CStr, FromBytesUntilNulError};
use std::sync::Arc;

use ash::vk;

use super::families::Families;
use super::features::Features;
use super::properties::Properties;
use super::{CallerDevice, Instance};
use crate::error::{Result, ensure, error};
use crate::target::Target;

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
    /// RADV's null device compiles for a GPU that is not there, so it must never be given work.
    pub compiles_only: bool,
    /// Set if the device is not ours to make.
    pub(super) caller: Option<CallerDevice>,
    pub(super) instance: Arc<Instance>,
    pub(super) raw: vk::PhysicalDevice,
    pub(super) features: Features,
    pub(super) properties: Properties,
    pub(super) memory: vk::PhysicalDeviceMemoryProperties,
    pub(super) families: Families,
    pub(super) timestamp_bits: u32,
}

impl Adapter {
    pub(super) fn describe(
        instance: &Arc<Instance>,
        raw: vk::PhysicalDevice,
        caller: Option<&CallerDevice>,
    ) -> Result<Self> {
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
        let api_version = core.api_version.min(caller.map_or(u32::MAX, |caller| caller.enabled.api_version));
        let mut features = Features::query(instance, raw)?;
        if let Some(caller) = caller {
            features = features.narrowed(&caller.enabled, api_version);
        }
        ensure!(
            on(features.core12.buffer_device_address),
            Unavailable,
            "{name} lacks buffer device addresses"
        );
        ensure!(on(features.core12.timeline_semaphore), Unavailable, "{name} lacks timeline semaphores");
        let chosen = match caller.map(|caller| caller.queue) {
            None => Families::choose(&families)
                .ok_or_else(|| error!(Unavailable, "{name} has no compute queue"))?,
            Some(queue @ (family, _)) => Families::only(&families, queue)
                .ok_or_else(|| error!(InvalidArgument, "queue family {family} of {name} cannot compute"))?,
        };

        let mut properties = Properties::query(instance, raw, &features)?;
        properties.core.api_version = api_version;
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
        let target = super::target::describe(&features, &properties);
        Ok(Self {
            name,
            kind,
            driver: driver.trim().to_owned(),
            target,
            compiles_only,
            caller: caller.cloned(),
            instance: instance.clone(),
            raw,
            features,
            properties,
            memory,
            families: chosen,
            timestamp_bits: families[chosen.compute as usize].timestamp_valid_bits,
        })
    }

    /// The same physical device, to be opened once more.
    pub fn again(&self) -> Result<Self> {
        Self::describe(&self.instance, self.raw, self.caller.as_ref())
    }

    pub fn uuid(&self) -> &[u8; vk::UUID_SIZE] {
        &self.properties.core11.device_uuid
    }

    pub fn uuid_hex(&self) -> String {
        format!("{:032x}", u128::from_be_bytes(*self.uuid()))
    }

    /// Whether the `VkDevice` is the caller's.
    pub fn is_adopted(&self) -> bool {
        self.caller.is_some()
    }

    /// Whether the caller submits to our queue too.
    pub fn shares_queue(&self) -> bool {
        self.caller.as_ref().is_some_and(|caller| caller.queue_lock.is_some())
    }

    pub fn has_transfer_queue(&self) -> bool {
        self.families.transfer.is_some()
    }

    pub fn has_timestamps(&self) -> bool {
        self.timestamp_bits > 0
    }

    /// The memory types that have all the flags, as a mask.
    pub(super) fn memory_types(&self, flags: vk::MemoryPropertyFlags) -> u32 {
        self.memory_types_where(|ty| ty.property_flags.contains(flags))
    }

    /// The memory types whose heap is at least this large, as a mask.
    pub(super) fn memory_types_holding(&self, size: u64) -> u32 {
        self.memory_types_where(|ty| size <= self.memory.memory_heaps[ty.heap_index as usize].size)
    }

    fn memory_types_where(&self, suits: impl Fn(&vk::MemoryType) -> bool) -> u32 {
        let types = self.memory.memory_types_as_slice().iter().enumerate();
        types.map(|(index, ty)| u32::from(suits(ty)) << index).sum()
    }
}

pub(super) fn on(flag: vk::Bool32) -> bool {
    flag != vk::FALSE
}

pub(super) fn text(field: Result<&CStr, FromBytesUntilNulError>) -> String {
    field.unwrap_or_default().to_string_lossy().into_owned()
}
