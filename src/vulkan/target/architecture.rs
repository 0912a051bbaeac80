//! Tells a device's architecture, and counts its compute units.
//!
//! The tests are of the hardware's properties, so open and closed drivers agree. AMD, NVIDIA and Arm
//! report a count. For the rest it is that of the chip's class, from its name or PCI id.

use ash::vk;

use crate::target::Architecture;
use crate::vulkan::adapter::text;
use crate::vulkan::properties::Properties;

pub const AMD: u32 = 0x1002;
pub const APPLE: u32 = 0x106b;
pub const ARM: u32 = 0x13b5;
pub const INTEL: u32 = 0x8086;
pub const NVIDIA: u32 = 0x10de;
pub const QUALCOMM: u32 = 0x5143;
/// Its Xclipse GPUs are AMD's design.
const SAMSUNG: u32 = 0x144d;

pub fn identify(properties: &Properties) -> (Architecture, u32) {
    let architecture = architecture(properties);
    let guess = if properties.core.device_type == vk::PhysicalDeviceType::DISCRETE_GPU { 32 } else { 8 };
    (architecture, compute_units(architecture, properties).filter(|&count| count > 0).unwrap_or(guess))
}

/// Honeykrisp gives Mesa's vendor id.
pub fn is_apple(properties: &Properties) -> bool {
    properties.core.vendor_id == APPLE || properties.core12.driver_id == vk::DriverId::MESA_AGXV
}

fn architecture(properties: &Properties) -> Architecture {
    let narrowest = properties.subgroups.min_subgroup_size;
    match properties.core.vendor_id {
        _ if properties.core.device_type == vk::PhysicalDeviceType::CPU => Architecture::Cpu,
        _ if is_apple(properties) => Architecture::Apple,
        // GCN has only 64 lanes, and Xe2 dropped SIMD8.
        AMD if narrowest != 32 => Architecture::AmdGcn,
        AMD | SAMSUNG => Architecture::AmdRdna,
        INTEL if narrowest == 16 => Architecture::IntelXe2,
        INTEL => Architecture::IntelXe,
        NVIDIA => Architecture::Nvidia,
        QUALCOMM => Architecture::Adreno,
        ARM => Architecture::Mali,
        _ => Architecture::OtherGpu,
    }
}

fn compute_units(architecture: Architecture, properties: &Properties) -> Option<u32> {
    use Architecture::*;
    let name = text(properties.core.device_name_as_c_str());
    let reported = |count: u32| (count > 0).then_some(count);
    match architecture {
        Cpu => Some(std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32)),
        // The product is only near the truth where some units are fused off.
        AmdGcn | AmdRdna => reported(properties.amd2.active_compute_unit_count).or_else(|| {
            let amd = &properties.amd;
            Some(
                amd.shader_engine_count
                    * amd.shader_arrays_per_engine_count
                    * amd.compute_units_per_shader_array,
            )
        }),
        Nvidia => Some(properties.nvidia.shader_sm_count),
        IntelXe | IntelXe2 => intel_cores(architecture, &properties.core),
        Apple => apple_cores(&name),
        Adreno => Some(adreno_processors(&name)),
        // As in "Mali-G610 MC4".
        Mali => reported(properties.arm.shader_core_count).or_else(|| number_after(&name, " MC")),
        OtherGpu => None,
    }
}

/// The ids are those of Mesa's `iris_pci_ids.h`.
fn intel_cores(architecture: Architecture, device: &vk::PhysicalDeviceProperties) -> Option<u32> {
    Some(match device.device_id {
        // Arc A, from the A770 down.
        0x5690 | 0x56a0 | 0x56c0 | 0x56c2 => 32,
        0x5691 | 0x56a1 | 0x56be => 28,
        0x56a2 | 0x56bf => 24,
        0x5692 | 0x5696 | 0x56b2 | 0x56b3 => 16,
        0x5697 => 12,
        0x5600..=0x56ff => 8,
        // Arc B.
        0xe223 => 32,
        0xe20c => 18,
        0xe212 => 16,
        0xe200..=0xe2ff => 20,
        // Integrated Arc: Panther Lake, then Lunar, Meteor and Arrow Lake.
        0xb080..=0xb087 => 12,
        0x6400..=0x64ff | 0x7d51 | 0x7d55 | 0x7dd1 | 0x7dd5 => 8,
        0x7d00..=0x7dff => 4,
        // Iris Xe: DG1, and Tiger, Alder and Raptor Lake.
        0x4905..=0x4909 | 0x9a40..=0x9a59 | 0x46a0..=0x46c3 | 0xa7a0..=0xa7ad => 6,
        _ if device.device_type == vk::PhysicalDeviceType::DISCRETE_GPU => return None,
        _ if architecture == Architecture::IntelXe2 => 4,
        // HD and UHD Graphics.
        _ => 2,
    })
}

/// From a name such as "Apple M2 Max". Each step up doubles the cores, or nearly.
fn apple_cores(name: &str) -> Option<u32> {
    if number_after(name, "Apple A").is_some() {
        return Some(5);
    }
    let base = if number_after(name, "Apple M")? == 1 { 8 } else { 10 };
    let step = [" Pro", " Max", " Ultra"].iter().position(|step| name.contains(step));
    Some(step.map_or(base, |step| base << (step + 1)))
}

/// From a name such as "Adreno (TM) 740" or "Adreno X1-85". The last two digits give the class.
fn adreno_processors(name: &str) -> u32 {
    match number_after(name, "(TM) ").or_else(|| number_after(name, "Adreno ")) {
        Some(..=629) => 1,
        Some(630..=649 | 700..=729 | 800..=819) => 2,
        Some(650..=679) => 3,
        Some(680..=699 | 730..=739 | 820..=829) => 4,
        _ => 6,
    }
}

fn number_after(name: &str, prefix: &str) -> Option<u32> {
    name.split_once(prefix)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
