//! `include/vkpjrt.h` is what cbindgen makes of the source today.

use std::path::Path;

/// The header has its functions in this order.
const SOURCES: &[&str] = &[
    "boundary/vulkan.rs",
    "capi/error.rs",
    "capi/client.rs",
    "capi/load.rs",
    "capi/device.rs",
    "capi/tensor_type.rs",
    "capi/buffer.rs",
    "capi/weights.rs",
    "capi/executable.rs",
    "capi/execute.rs",
    "capi/blob.rs",
    "capi/enums.rs",
    "boundary/element.rs",
    "boundary/feature.rs",
];

#[test]
fn the_header_is_not_stale() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config);
    let builder = SOURCES.iter().fold(builder, |builder, file| builder.with_src(root.join("src").join(file)));
    let mut generated = Vec::new();
    builder.generate().unwrap().write(&mut generated);

    let path = root.join("include/vkpjrt.h");
    if std::env::var_os("VKPJRT_TEST_WRITE_HEADER").is_some() {
        std::fs::write(&path, &generated).unwrap();
    }
    assert!(std::fs::read(path).unwrap() == generated, "include/vkpjrt.h is stale: run `make header`");
}
