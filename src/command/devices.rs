//! `vkpjrt devices`.

use serde_json::{Value, json};
use vkpjrt::error::Result;
use vkpjrt::runtime::{Client, Device, Settings};
use vkpjrt::store::hex;

pub fn list(settings: Settings) -> Result<Value> {
    let client = Client::new(settings)?;
    Ok(json!({"devices": client.devices().iter().map(describe).collect::<Vec<_>>()}))
}

fn describe(device: &Device) -> Value {
    let target = device.target();
    let features = [
        ("unified_memory", device.is_unified()),
        ("float64", target.float64),
        ("int64", target.int64),
        ("matrix_f16", target.matrix_f16.is_some()),
        ("matrix_i8", target.matrix_i8.is_some()),
    ];
    json!({
        "name": device.name(),
        "kind": device.kind().name(),
        "memory_bytes": device.memory_statistics().bytes_limit,
        "features": features.iter().filter(|feature| feature.1).map(|feature| feature.0).collect::<Vec<_>>(),
        "subgroup_size": target.subgroup_size,
        "driver": device.driver(),
        "driver_identity": hex(&device.driver_identity()),
        "driver_cache_is_safe": device.identity().knows_binary(),
    })
}
