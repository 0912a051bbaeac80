//! Opens the Vulkan devices that the setting `devices` asks for.

use std::sync::Arc;

use super::{CallerDevice, DeviceChoice, DeviceKind, LogLevel, Settings};
use crate::error::{Result, bail};
use crate::target::{Architecture, Costs, Family, Target};
use crate::vulkan::{self, Adapter};

/// There is at least one.
pub fn open_devices(settings: &Settings) -> Result<Vec<Arc<vulkan::Device>>> {
    let adapters = match &settings.vulkan {
        Some(device) => vec![adopt(device, settings)?],
        None => choose(vulkan::adapters(settings.loader.clone())?, settings)?,
    };
    open(adapters, settings)
}

fn adopt(device: &CallerDevice, settings: &Settings) -> Result<Adapter> {
    let adapter = device.adapter()?;
    if device.full_adapter()?.target.capabilities != adapter.target.capabilities {
        let advice = "offers features that make programs faster, and the VkDevice does not enable them all";
        settings.log(LogLevel::Info, format_args!("{} {advice}", adapter.name));
    }
    Ok(adapter)
}

/// GPUs come before CPU drivers, and discrete ones first, unless the user gave the order.
fn choose(adapters: Vec<Result<Adapter>>, settings: &Settings) -> Result<Vec<Adapter>> {
    let describe = |(index, adapter): (usize, &Result<Adapter>)| match adapter {
        Ok(adapter) => format!("{index}: {} ({}, {})", adapter.name, adapter.kind.name(), adapter.driver),
        Err(cause) => format!("{index}: unusable, as {cause}"),
    };
    let found = adapters.iter().enumerate().map(describe).collect::<Vec<_>>().join("; ");
    settings.log(LogLevel::Debug, format_args!("Vulkan lists {found}"));

    let has_gpu = adapters.iter().flatten().any(is_gpu);
    let mut chosen = match &settings.devices {
        DeviceChoice::Indices(indices) => at_indices(&adapters, indices)?,
        _ => {
            let mut usable: Vec<_> = adapters.into_iter().flatten().collect();
            usable.sort_by_key(|adapter| (!is_gpu(adapter), adapter.kind != DeviceKind::DiscreteGpu));
            usable
        }
    };
    chosen.retain(|adapter| match &settings.devices {
        DeviceChoice::All | DeviceChoice::Indices(_) => true,
        DeviceChoice::Auto => is_gpu(adapter) || !has_gpu,
        DeviceChoice::Gpu => is_gpu(adapter),
        DeviceChoice::Cpu => !is_gpu(adapter),
        DeviceChoice::Name(part) => {
            format!("{} {}", adapter.name, adapter.driver).to_lowercase().contains(part)
                || adapter.uuid_hex() == part.replace('-', "")
        }
    });
    match &settings.devices {
        _ if !chosen.is_empty() => Ok(chosen),
        DeviceChoice::Auto => {
            bail!(Unavailable, "no Vulkan device can be used; update your driver. Found {found}")
        }
        choice => {
            bail!(NotFound, "the setting devices={choice} does not match Vulkan's devices: {found}")
        }
    }
}

/// Empty if any index has no usable adapter. An index may be repeated.
fn at_indices(adapters: &[Result<Adapter>], indices: &[usize]) -> Result<Vec<Adapter>> {
    let chosen = indices.iter().map(|&index| adapters.get(index)?.as_ref().ok().map(Adapter::again));
    Ok(chosen.collect::<Option<Result<_>>>().transpose()?.unwrap_or_default())
}

fn is_gpu(adapter: &Adapter) -> bool {
    adapter.kind != DeviceKind::Cpu
}

/// A device that does not open, such as a GPU that is powered off, is left out unless it was asked for.
fn open(adapters: Vec<Adapter>, settings: &Settings) -> Result<Vec<Arc<vulkan::Device>>> {
    let open = |mut adapter: Adapter| {
        adapter.target = adjust(adapter.target, settings);
        let doing = format!("cannot open {}", adapter.name);
        vulkan::Device::open(adapter)
            .map_err(|cause| cause.context(doing))
            .inspect_err(|cause| settings.log(LogLevel::Warning, format_args!("{cause}")))
    };
    let mut devices: Vec<_> = adapters.into_iter().map(open).collect();
    if settings.devices == DeviceChoice::Auto && devices.iter().any(Result::is_ok) {
        devices.retain(Result::is_ok);
    }
    devices.into_iter().collect()
}

/// A device's target, as the settings `profile`, `schedule`, `matrix_units` and those for floats change it.
fn adjust(mut target: Target, settings: &Settings) -> Target {
    if let Some(profile) = &settings.profile {
        target = profile.target_on(&target);
    }
    target.family = settings.schedule.unwrap_or(target.family);
    target.f32_products = settings.f32_products;
    target.f64_as_f32 = settings.f64_as_f32 && !target.capabilities.float64;
    if !settings.matrix_units {
        target.capabilities.matrix_units.clear();
    }
    // A processor's costs would steer the GPU family away from its own kernels, and differ between machines.
    if target.family == Family::Gpu && target.costs.architecture == Architecture::Cpu {
        target.costs = Costs::of(Architecture::Nvidia, 8);
    }
    target
}
