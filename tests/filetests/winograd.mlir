// With this many features, a GPU too gains more from the fewer multiplications than the transforms cost it.
func.func @main(%x: tensor<32x28x28x512xf32>, %k: tensor<3x3x512x512xf32>) -> tensor<32x28x28x512xf32> {
  %y = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {pad = [[1, 1], [1, 1]]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<32x28x28x512xf32>, tensor<3x3x512x512xf32>) -> tensor<32x28x28x512xf32>
  return %y : tensor<32x28x28x512xf32>
}

// profile: h100, adreno740
// check: ...
// check:     map columns x1, *
// check: * = matmul 36x1568x512x512 of *
// check: ...

// profile: h100
// f32_products: bf16
// check: ...
// check: * = matmul 1x25088x512x4608 of *
// check: ...
