//! Quantized types: that they are printed and fingerprinted, and that broken ones are named.

use vkpjrt::error::Code::{self, InvalidArgument, Unimplemented};

use crate::stablehlo_reading::{lower, read};

fn dequantizing(element: &str) -> String {
    format!(
        "!q = tensor<2x3x!quant.uniform<{element}>>
         func.func @main(%x: !q) -> tensor<2x3xf32> {{
           %y = stablehlo.uniform_dequantize %x : (!q) -> tensor<2x3xf32>
           return %y : tensor<2x3xf32>
         }}"
    )
}

#[track_caller]
fn check(source: &str, code: Code, expected: &str) {
    let error = lower(source).map(drop).unwrap_err();
    assert!(error.code == code && error.message.contains(expected), "{:?}: {error}", error.code);
}

#[test]
fn every_number_of_a_type_counts_and_survives_printing() {
    let elements = [
        "i8:f32, 0.1",
        "i8:f32, 0.1000001",
        "i8:f32, 1.0e-20",
        "i8:f32, 0.1:1",
        "u8:f32, 0.1:1",
        "i4<-7:7>:f32, 0.1:1",
        "i8:f32:0, {0.1, 0.2}",
        "i8:f32:0, {0.1, 0.2:-1}",
        "i8:f32:1, {0.1, 0.2, 0x3FD3333333333333}",
    ];
    let digests = elements.map(|element| {
        let source = dequantizing(element);
        let (digest, printed) =
            (lower(&source).unwrap().digest(), read(&source).unwrap().print(&mut |_| None));
        assert_eq!(lower(printed.unwrap()).unwrap().digest(), digest, "{element}");
        digest
    });
    assert_eq!(digests.iter().collect::<std::collections::HashSet<_>>().len(), elements.len());
}

#[test]
fn broken_types_are_named() {
    for (element, code, expected) in [
        ("i8:f32, 0.0", InvalidArgument, "scale must be positive and finite in f32"),
        ("i8:f32, -1.0", InvalidArgument, "scale must be positive"),
        ("i8:f16, 1.0e9", InvalidArgument, "finite in f16, and 1e9 is not"),
        ("i8:f32, 1.0:128", InvalidArgument, "zero point 128 does not fit in i8"),
        ("u4<0:16>:f32, 1.0", InvalidArgument, "range 0:16 must rise, and fit in ui4"),
        ("i8<5:5>:f32, 1.0", InvalidArgument, "range 5:5"),
        ("i8:i32, 1.0", InvalidArgument, "must express a float, not i32"),
        ("i8:f32:2, {1.0}", InvalidArgument, "rank 2 cannot be quantized along dimension 2"),
        ("i8:f32:-1, {1.0}", InvalidArgument, "cannot be negative"),
        ("i8:f32:1, {1.0, 2.0}", InvalidArgument, "dimension 1 has size 3, but there are 2 scales"),
        ("i8:f64, 1.0", InvalidArgument, "has type tensor<2x3xf64>"),
        ("i3:f32, 1.0", Unimplemented, "not 3"),
        ("f8E5M2:f32, 1.0", Unimplemented, "stored as an integer"),
        ("i8:f32:{0:1, 1:3}, {{1.0}, {2.0}}", Unimplemented, "by blocks"),
    ] {
        check(&dequantizing(element), code, expected);
    }
}

#[test]
fn moving_elements_cannot_change_what_they_stand_for() {
    for (statement, expected) in [
        ("stablehlo.reverse %x, dims = [0] : (!one) -> !other", "cannot change a tensor's quantization"),
        ("stablehlo.reshape %x : (!one) -> tensor<2x2xi8>", "cannot change a tensor's quantization"),
        (
            "stablehlo.transpose %rows, dims = [1, 0] : (!rows) -> !rows",
            "cannot change a tensor's quantization",
        ),
        ("stablehlo.reverse %rows, dims = [0] : !rows", "quantized per axis"),
        ("stablehlo.optimization_barrier %x : !other", "!quant.uniform<i8:f32, 2.0:0>"),
        ("stablehlo.uniform_quantize %n : (tensor<2x2xi8>) -> !one", "a float or quantized operand"),
        ("stablehlo.uniform_dequantize %n : (tensor<2x2xi8>) -> tensor<2x2xf32>", "one quantized operand"),
        ("stablehlo.constant() {value = dense<1.0> : tensor<2x2xf32>} : () -> !one", "its storage type"),
    ] {
        let source = format!(
            "!one = tensor<2x2x!quant.uniform<i8:f32, 1.0>>
             !other = tensor<2x2x!quant.uniform<i8:f32, 2.0>>
             !rows = tensor<2x2x!quant.uniform<i8:f32:0, {{1.0, 2.0}}>>
             func.func @main(%x: !one, %rows: !rows, %n: tensor<2x2xi8>) {{ %0 = {statement}\n return }}"
        );
        check(&source, InvalidArgument, expected);
    }
}
