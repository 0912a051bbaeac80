// No four elements of `a[::4, ::4]` load together, so it is copied first. The copy is still f16.
func.func @main(%a: tensor<2048x2048xf16>, %b: tensor<512x512xf16>) -> tensor<512x512xf16> {
  %thinned = stablehlo.slice %a [0:2048:4, 0:2048:4] : (tensor<2048x2048xf16>) -> tensor<512x512xf16>
  %y = stablehlo.dot_general %thinned, %b, contracting_dims = [1] x [0] : (tensor<512x512xf16>, tensor<512x512xf16>) -> tensor<512x512xf16>
  return %y : tensor<512x512xf16>
}

// profile: h100
// check: * = matmul 1x512x512x512 of (%0, %1)
// check:     repack left, *
// check:     gemm cooperative * f16 matrices *
