//! `vkpjrt devices`: those that the settings choose, in the order that programs see them, then the rest.

use serde_json::{Value, json};
use vkpjrt::boundary::feature;
use vkpjrt::error::Result;
use vkpjrt::runtime::{Client, Device, DeviceChoice, Settings};
use vkpjrt::store::hex;
use vkpjrt::vulkan::{self, Adapter};

pub fn list(settings: Settings) -> Result<Value> {
    let client = Client::new(settings.clone())?;
    let adapters = vulkan::adapters(None)?;
    let mut left_out: Vec<_> = (0..adapters.len()).collect();
    let mut devices = Vec::new();
    for device in client.devices() {
        // A client keeps identical devices in Vulkan's order, unless indices give another.
        let index = match &settings.devices {
            DeviceChoice::Indices(indices) => indices.get(device.id()).copied(),
            _ => left_out.iter().copied().find(|&index| is_same(&adapters[index], device)),
        };
        left_out.retain(|&other| Some(other) != index);
        devices.push(describe(index, device));
    }
    let left_out: Vec<_> = left_out.into_iter().map(|index| explain(index, &adapters[index])).collect();
    Ok(json!({"devices": devices, "left_out": left_out}))
}

fn is_same(adapter: &Result<Adapter>, device: &Device) -> bool {
    adapter.as_ref().is_ok_and(|adapter| adapter.name == device.name() && adapter.driver == device.driver())
}

fn describe(index: Option<usize>, device: &Device) -> Value {
    json!({
        "index": index,
        "name": device.name(),
        "kind": device.kind().name(),
        "memory_bytes": device.memory_statistics().bytes_limit,
        "features": feature::of(device).map(|(_, name)| name).collect::<Vec<_>>(),
        "subgroup_size": device.target().capabilities.subgroup_size(),
        "driver": device.driver(),
        "driver_identity": hex(&device.driver_identity()),
        "driver_cache_is_safe": device.identity().knows_binary(),
    })
}

fn explain(index: usize, adapter: &Result<Adapter>) -> Value {
    let reason = match adapter {
        Ok(adapter) => format!("{} is used only with the setting devices={index}", adapter.name),
        Err(cause) => cause.message.clone(),
    };
    json!({"index": index, "reason": reason})
}
