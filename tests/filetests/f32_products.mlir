// The setting narrows a product only if its precision is open and it then gets the matrix units.
func.func @main(%a: tensor<512x512xf32>, %b: tensor<512x512xf32>, %row: tensor<1x512xf32>)
    -> (tensor<512x512xf32>, tensor<512x512xf32>, tensor<1x512xf32>) {
  %open = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<512x512xf32>, tensor<512x512xf32>) -> tensor<512x512xf32>
  %high = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0], precision = [DEFAULT, HIGH] : (tensor<512x512xf32>, tensor<512x512xf32>) -> tensor<512x512xf32>
  %thin = stablehlo.dot_general %row, %b, contracting_dims = [1] x [0] : (tensor<1x512xf32>, tensor<512x512xf32>) -> tensor<1x512xf32>
  return %open, %high, %thin : tensor<512x512xf32>, tensor<512x512xf32>, tensor<1x512xf32>
}

// profile: h100, gfx1201
// f32_products: bf16
// check: ...
// check:     gemm cooperative * bf16 matrices *
// check: ...
// check:     gemm shared-tile *
// check: ...

// profile: navi31
// f32_products: f16
// pass: raise
// check: ...
// check: %3 = Convert(Float(F16)) (%0) *
// check: %4 = Convert(Float(F16)) (%1) *
// check: %5 = Matmul(*) (%3, %4) *
// check: %6 = Matmul(*) (%0, %1) *
// check: %7 = Matmul(*) (%2, %1) *
// check: ...

// These have no such units, slow ones, or the CPU's family.
// profile: navi21, dg2, lavapipe
// f32_products: f16
// pass: raise
// check: ...
// check: %3 = Matmul(*) (%0, %1) *
// check: ...

// profile: h100
// pass: raise
// check: ...
// check: %3 = Matmul(*) (%0, %1) *
// check: ...
