//! `vkpjrt inspect`. It checks every part against its digest, and compiles nothing.

use std::path::PathBuf;

use serde_json::{Value, json};
use vkpjrt::error::Result;
use vkpjrt::runtime::{Blob, Client, Settings};
use vkpjrt::store::hex;
use vkpjrt::store::manifest::Section;

use crate::report::progress;

#[derive(clap::Args)]
pub struct Arguments {
    blob: PathBuf,
}

pub fn inspect(settings: Settings, arguments: &Arguments) -> Result<Value> {
    let blob = Blob::open(&arguments.blob)?;
    let _progress = progress("Checking");
    let (manifest, policy) = (blob.manifest(), settings.cache_policy);
    let device =
        Client::new(settings).map(|client| client.devices()[0].clone()).map_err(|cause| cause.message);

    let mut parts =
        json!({"program": part([&manifest.program], || blob.program().map_err(|cause| cause.message))});
    if manifest.holds_tensors {
        let bound = manifest.bindings.iter().flat_map(|binding| &binding.tensor);
        parts["tensors"] = part(manifest.constants.iter().chain(bound).map(|tensor| &tensor.section), || {
            blob.constants(true).and_then(|_| blob.bindings(None, true)).map_err(|cause| cause.message)
        });
    }
    if let Some(cache) = &manifest.program_cache {
        parts["plan"] = part([&cache.plan], || blob.plan(device.clone()?.target()));
        if cache.driver_cache.is_some() {
            parts["driver_cache"] = part([&cache.driver_cache], || {
                blob.driver_cache()?.kernels_for(policy, device.clone()?.identity()).map(|_| ())
            });
        }
    }
    // The other parts are a cache, which is rebuilt when it cannot be used.
    let is_damaged = ["program", "tensors"].iter().any(|name| parts[name]["valid_here"] == false);
    Ok(json!({
        "name": manifest.name,
        "written_by": manifest.producer,
        "fingerprint": hex(&blob.fingerprint()?),
        "bytes": blob.bytes().len(),
        "bound_weights": manifest.bindings.len(),
        "damaged": is_damaged,
        "parts": parts,
    }))
}

fn part<'a, T>(
    sections: impl IntoIterator<Item = &'a Option<Section>>,
    check: impl FnOnce() -> Result<T, String>,
) -> Value {
    let bytes = sections.into_iter().flatten().fold(0u64, |sum, section| sum.saturating_add(section.size));
    match check() {
        Ok(_) => json!({"bytes": bytes, "valid_here": true}),
        Err(reason) => json!({"bytes": bytes, "valid_here": false, "reason": reason}),
    }
}
