//! Timing kernel variants on the device, and remembering the times.

use std::sync::Arc;

use parking_lot::Mutex;
use vkpjrt::ir::{Element, MemoryKind, TensorType};
use vkpjrt::runtime::*;

use super::common::*;

fn product(last: &str) -> String {
    let ty = "tensor<256x256xf32>";
    format!(
        "func.func @main(%x: {ty}) -> {ty} {{
           %p = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] : ({ty}, {ty}) -> {ty}
           %y = stablehlo.{last} %p, %x : {ty}
           return %y : {ty}
         }}"
    )
}

#[test]
fn each_shape_is_timed_once_and_stays_right() {
    let directory = tempfile::tempdir().unwrap();
    // Compiles on a new client, and returns where each shape's times came from.
    let start = |tune, programs: &[(&str, f32)]| {
        let changes = [("tune", tune), ("cache", "true"), ("cache_dir", directory.path().to_str().unwrap())];
        let (mut settings, sources) = (settings(&changes), Arc::new(Mutex::new(Vec::new())));
        let sink = sources.clone();
        settings.set("log", "info").unwrap();
        settings.log_callback = Some(Arc::new(move |_, line| {
            sink.lock().extend(line.split_once(" times for ").map(|(source, _)| source.to_owned()));
        }));
        let (client, device) = open_with(settings);
        let (ty, two) = (TensorType::new(Element::F32, &[256, 256]), 2f32.to_le_bytes());
        let host = HostArray { bytes: &two, origin: 0, byte_strides: Some(&[0, 0]) };
        let twos = Buffer::from_host(&device, MemoryKind::Device, ty, host).unwrap();
        for (last, expected) in programs {
            assert!(
                download(&call(&compile(&client, &product(last)), &[&twos]))
                    == [expected.to_bits(); 256 * 256]
            );
        }
        sources.lock().join(" ")
    };
    assert_eq!(start("false", &[("add", 1026.0)]), "");
    assert_eq!(start("true", &[("add", 1026.0), ("subtract", 1022.0)]), "measured saved");
    assert_eq!(start("true", &[("multiply", 2048.0)]), "saved");
}
