// Unsigned storage with zero points is still one i8 product on the matrix units.
!left = tensor<512x512x!quant.uniform<u8:f32, 0.02:100>>
!right = tensor<512x512x!quant.uniform<i4:f32, 0.01:-2>>
!result = tensor<512x512x!quant.uniform<i8:f32, 0.5:3>>
func.func @main(%a: !left, %b: !right) -> !result {
  %y = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (!left, !right) -> !result
  return %y : !result
}

// profile: h100, navi31, bmg
// check: ...
// check:     gemm cooperative * i8 matrices *
// check: ...
