// The setting reaches convolutions too.
func.func @main(%x: tensor<8x32x32x64xf32>, %k: tensor<3x3x64x64xf32>) -> tensor<8x30x30x64xf32> {
  %y = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<8x32x32x64xf32>, tensor<3x3x64x64xf32>) -> tensor<8x30x30x64xf32>
  return %y : tensor<8x30x30x64xf32>
}

// profile: rtx4090, navi31, bmg
// f32_products: f16
// check: ...
// check:     gemm cooperative * f16 matrices *
// check: ...

// profile: rtx4090
// check: ...
// check:     gemm shared-tile *
// check: ...
