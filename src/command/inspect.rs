//! `vkpjrt inspect`. It checks every part against its digest, and compiles nothing.

use std::path::PathBuf;

use serde_json::{Value, json};
use vkpjrt::error::Result;
use vkpjrt::ir::{Port, Signature};
use vkpjrt::plan::Plan;
use vkpjrt::runtime::{Blob, CachePolicy, Client, Device, Settings, blob_interface};
use vkpjrt::store::hex;
use vkpjrt::store::manifest::Section;

use crate::report::{add_signature, progress, with_entries};

#[derive(clap::Args)]
pub struct Arguments {
    blob: PathBuf,
}

pub fn inspect(settings: Settings, arguments: &Arguments) -> Result<Value> {
    let blob = Blob::open(&arguments.blob)?;
    let _progress = progress("Checking");
    let policy = settings.cache_policy;
    let device =
        Client::new(settings).map(|client| client.devices()[0].clone()).map_err(|cause| cause.message);
    let describe = |function: Blob| Ok((function.entry().to_owned(), describe(&function, &device, policy)?));
    let entries = blob.functions().map(describe).collect::<Result<Vec<_>>>()?;

    let is_damaged = entries.iter().any(|(_, entry)| entry["damaged"] == true);
    let mut report = with_entries(entries);
    report["bytes"] = blob.bytes().len().into();
    report["damaged"] = is_damaged.into();
    Ok(report)
}

/// One function of a blob. In place of a device there may be the reason why there is none.
fn describe(blob: &Blob, device: &Result<Device, String>, policy: CachePolicy) -> Result<Value> {
    let (manifest, (parts, plans)) = (blob.manifest(), check_parts(blob, device, policy));
    let mut report = json!({
        "name": manifest.name,
        "written_by": manifest.producer,
        "fingerprint": hex(&blob.fingerprint()?),
        "bound_weights": manifest.bindings.len(),
        // The other parts are a cache, which is rebuilt when it cannot be used.
        "damaged": (["program", "tensors"].iter().any(|name| parts[name]["valid_here"] == false)),
    });
    // If the program cannot be read, its part says why.
    if let Ok(interface) = blob_interface(blob) {
        add_signature(&mut report, &interface);
        if !interface.signature.is_static() {
            report["prepared"] =
                plans.iter().map(|plan| prepared_shapes(blob, &interface.signature, plan)).collect();
        }
    }
    report["parts"] = parts;
    Ok(report)
}

/// The size and validity of each part that the function has, and the plans that suit the device.
fn check_parts(blob: &Blob, device: &Result<Device, String>, policy: CachePolicy) -> (Value, Vec<Plan>) {
    let (manifest, caches) = (blob.manifest(), blob.program_caches().collect::<Vec<_>>());
    let mut parts =
        json!({"program": part([&manifest.program], || blob.program().map_err(|cause| cause.message))});
    if manifest.holds_tensors {
        let bound = manifest.bindings.iter().flat_map(|binding| &binding.tensor);
        parts["tensors"] = part(manifest.constants.iter().chain(bound).map(|tensor| &tensor.section), || {
            blob.check_tensors().map_err(|cause| cause.message)
        });
    }
    let mut plans = Vec::new();
    if !caches.is_empty() {
        parts["plan"] = part(caches.iter().map(|cache| &cache.plan), || {
            caches
                .iter()
                .try_for_each(|cache| blob.plan(cache, device.clone()?.target()).map(|plan| plans.push(plan)))
        });
    }
    if caches.iter().any(|cache| cache.driver_cache.is_some()) {
        parts["driver_cache"] = part(caches.iter().map(|cache| &cache.driver_cache), || {
            caches.iter().try_for_each(|cache| {
                blob.driver_cache(cache)?.kernels_for(policy, device.clone()?.identity()).map(drop)
            })
        });
    }
    (parts, plans)
}

/// As `compile --prepare` takes them.
fn prepared_shapes(blob: &Blob, declared: &Signature, plan: &Plan) -> String {
    let is_bound = |parameter| blob.manifest().bindings.iter().any(|it| it.parameter == parameter);
    let ports = (0..).zip(&plan.signature.parameters).filter(|&(parameter, _)| !is_bound(parameter));
    let shapes = ports.zip(&declared.parameters).filter(|(_, declared)| !declared.ty.is_static());
    let shape = |port: &Port| port.ty.dims.iter().map(usize::to_string).collect::<Vec<_>>().join("x");
    shapes.map(|((_, port), _)| shape(port)).collect::<Vec<_>>().join(",")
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
