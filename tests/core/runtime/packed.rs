//! Elements that share bytes on the device, where JAX cannot reach: blobs, and donation between types.

use vkpjrt::ir::{Element, MemoryKind, TensorType};
use vkpjrt::runtime::*;

use super::common::*;

#[test]
fn a_blob_has_a_byte_for_each_element_of_a_constant_that_the_device_packs() {
    let values: Vec<_> = (0..5001u32).map(|at| (at * at % 13) as u8).collect();
    let ty = TensorType::new(Element::Unsigned(4), &[values.len()]);
    let source = format!(
        "func.func @main() -> {ty} {{ %c = stablehlo.constant dense<{values:?}> : {ty} return %c : {ty} }}"
    );
    let blob = compile(&open(&[]).0, &source).serialize(Parts::ALL).unwrap();
    assert!(blob.bytes().windows(values.len()).any(|bytes| bytes == values));
    for ignore_program_cache in [false, true] {
        let ((client, device), options) =
            (open(&[]), LoadOptions { ignore_program_cache, ..Default::default() });
        let loaded = client.deserialize(&device, &blob, &options).unwrap();
        assert_eq!(device.memory_statistics().bytes_in_use, 2501);
        assert!(call(&loaded, &[]).to_vec().unwrap() == values);
    }
}

#[test]
fn a_parameter_is_not_donated_to_a_result_that_is_packed_differently() {
    let (client, device) = open(&[("guards", "true")]);
    let widen = compile(
        &client,
        "func.func @main(%x: tensor<3xi4> {tf.aliasing_output = 0 : i32}) -> tensor<3xi8> {
           %y = stablehlo.convert %x : (tensor<3xi4>) -> tensor<3xi8>
           return %y : tensor<3xi8>
         }",
    );
    let (ty, host) = (TensorType::new(Element::Signed(4), &[3]), HostArray::dense(&[0xf1, 0x0f, 0xf8]));
    let x = Buffer::from_host(&device, MemoryKind::Device, ty, host).unwrap();
    assert_eq!(call(&widen, &[&x]).to_vec().unwrap(), [1, 0xff, 0xf8]);
    assert_eq!(x.to_vec().unwrap(), [1, 0xf, 8]);
}
