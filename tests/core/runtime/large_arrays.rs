//! Arrays of more than 2^31 elements, or larger than the allocation that the driver vouches for.

use std::path::Path;
use std::sync::mpsc;

use vkpjrt::error::Code;
use vkpjrt::ir::{Element, MAX_STORED_ELEMENTS, MemoryKind, TensorType};
use vkpjrt::runtime::*;

use super::common::*;

/// Writes into the last row of a stack of zeros, and reads back from a fixed place and from a variable one.
/// Gives the stack.
fn check_the_far_end(client: &Client, element: Element, dims: [usize; 2]) -> Buffer {
    let (device, stack, [rows, columns]) = (&client.devices()[0], TensorType::new(element, &dims), dims);
    let (part, wide) = (format!("tensor<1x3x{element}>"), format!("tensor<1x5x{element}>"));
    let (last, start) = (rows - 1, columns - 5);
    let source = format!(
        "func.func @main(%x: {stack} {{tf.aliasing_output = 0 : i32}}, %at: tensor<1xui32>) -> ({stack}, {wide}, {wide}) {{
           %row = stablehlo.reshape %at : (tensor<1xui32>) -> tensor<ui32>
           %start = stablehlo.constant dense<{start}> : tensor<ui32>
           %next = stablehlo.constant dense<{}> : tensor<ui32>
           %new = stablehlo.constant dense<[[1, 2, 3]]> : {part}
           %y = stablehlo.dynamic_update_slice %x, %new, %row, %next
             : ({stack}, {part}, tensor<ui32>, tensor<ui32>) -> {stack}
           %fixed = stablehlo.slice %y [{last}:{rows}, {start}:{columns}] : ({stack}) -> {wide}
           %variable = stablehlo.dynamic_slice %y, %row, %start, sizes = [1, 5]
             : ({stack}, tensor<ui32>, tensor<ui32>) -> {wide}
           return %y, %fixed, %variable : {stack}, {wide}, {wide}
         }}",
        start + 1
    );
    let arguments =
        [Buffer::zeroed(device, MemoryKind::Device, stack).unwrap(), upload(device, &[last as u32])];
    let results = compile(client, &source).execute(&arguments, Default::default()).unwrap().results;
    results[1..].iter().for_each(|result| assert_eq!(result.to_vec().unwrap(), [0, 1, 2, 3, 0]));
    results[0].clone()
}

#[test]
fn positions_reach_past_two_to_the_31() {
    let (client, device) = open(&[]);
    check_the_far_end(&client, Element::Unsigned(2), [2049, 1 << 20]);
    assert!(device.memory_statistics().peak_bytes_in_use < 513 << 20);
}

/// Only the long form fills whole buffers, two of 4 GiB on lavapipe.
#[test]
fn an_array_may_be_as_large_as_a_buffer() {
    if role().is_none() {
        let Some(lavapipe) = driver("MESA26") else { return };
        // The validation layer advises against any allocation over `maxMemoryAllocationSize`.
        succeeds(
            child("unvalidated", Path::new("/"))
                .env("VK_ICD_FILENAMES", lavapipe)
                .env_remove("VK_INSTANCE_LAYERS"),
        );
        return;
    }
    let (client, device) = open(&[]);
    let largest = device.target().capabilities.max_buffer_bytes as usize;
    assert!(largest as u64 > device.target().capabilities.max_allocation_bytes);
    let bytes = largest.min(MAX_STORED_ELEMENTS).min(scale(1 << 24, u32::MAX) as usize);
    let stack = check_the_far_end(&client, Element::Unsigned(8), [bytes >> 16, 1 << 16]);
    let (copy, (sender, ends)) = (stack.copy_to(&device, MemoryKind::Device).unwrap(), mpsc::channel());
    let keep_end = move |_, piece: &[u8]| sender.send(piece[piece.len() - 5..].to_vec()).unwrap();
    copy.read_with(keep_end).unwrap().wait().unwrap();
    assert_eq!(ends.try_iter().last().unwrap(), [0, 1, 2, 3, 0]);
    let too_large = TensorType::new(Element::Unsigned(8), &[largest + 1]);
    expect_error(
        Buffer::zeroed(&device, MemoryKind::Device, too_large),
        Code::ResourceExhausted,
        &largest.to_string(),
    );
}

#[test]
fn a_sort_of_so_many_is_refused() {
    let ((client, device), ty) = (open(&[]), "tensor<2147483648xui2>");
    let source = format!(
        r#"func.func @main(%x: {ty}) -> {ty} {{
             %y = "stablehlo.sort"(%x) ({{
               ^bb0(%a: tensor<ui2>, %b: tensor<ui2>):
                 %less = stablehlo.compare LT, %a, %b : (tensor<ui2>, tensor<ui2>) -> tensor<i1>
                 stablehlo.return %less : tensor<i1>
             }}) {{dimension = 0 : i64}} : ({ty}) -> {ty}
             return %y : {ty}
           }}"#
    );
    let refused = client.compile(&device, source.into(), &Default::default());
    expect_error(refused, Code::ResourceExhausted, "limit of 2147483647");
}
