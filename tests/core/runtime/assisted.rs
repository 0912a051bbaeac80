//! The validation layer's GPU-assisted checks, which the long tests turn on, do see our kernels' faults.

use std::path::Path;

use vkpjrt::ir::Element;
use vkpjrt::spirv::{Access, Builder, Scalar};

use super::common::*;
use super::handmade::{OUT, X, add, plan};

/// Stores `x[x[0]]`, with no clamp. The layer's safe mode skips a load that it reports.
fn load_unclamped(index: u32) {
    let (client, device) = open(&[("profile", "none"), ("schedule", "gpu")]);
    let builder = Builder::new(device.target());
    let [indices, from, to] = [Access::Write; 3].map(|access| builder.buffer(Element::U32, 4, access));
    let first = builder.local_index();
    let loaded = from.load(indices.load(first, 0, false).value(), 0, false).value();
    to.store(first, 0, Scalar::from_value(Element::U32, loaded));
    let mut plan = plan(&device, 1, vec![add(X, X, OUT)]);
    plan.kernels = vec![builder.finish(1).unwrap()];
    download(&call(&client.load_plan(&device, plan).unwrap(), &[&upload(&device, &[index; 4])]));
}

#[test]
fn a_load_outside_every_buffer_is_reported() {
    if let Some((index, _)) = role() {
        return load_unclamped(index.parse().unwrap());
    }
    let Some(lavapipe) = driver("MESA26") else { return };
    let assisted = |index: u32| {
        let mut command = child(&index.to_string(), Path::new("/"));
        command.env("VK_ICD_FILENAMES", &lavapipe).env("VK_KHRONOS_VALIDATION_REPORT_FLAGS", "error");
        command.envs(
            ["ENABLE", "SAFE_MODE"].map(|name| (format!("VK_KHRONOS_VALIDATION_GPUAV_{name}"), "true")),
        );
        command
    };
    succeeds(&mut assisted(3));
    let printed = String::from_utf8(assisted(1 << 29).output().unwrap().stdout).unwrap();
    assert!(printed.contains("Validation Error") && printed.contains("Out of bounds access"), "{printed}");
}
