// It stays a convolution until the target is known, and then is a product whose windows are not stored.
func.func @main(%x: tensor<8x32x32x16xf16>, %k: tensor<3x3x16x64xf16>) -> tensor<8x32x32x64xf16> {
  %y = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {pad = [[1, 1], [1, 1]]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<8x32x32x16xf16>, tensor<3x3x16x64xf16>) -> tensor<8x32x32x64xf16>
  return %y : tensor<8x32x32x64xf16>
}

// profile: h100
// pass: raise
// check: ...
// check: %2 = Convolution(*) (%0, %1) : tensor<8x32x32x64xf32>*
// check: ...

// profile: h100
// check: * = matmul 1x8192x64x144 of (%0, %1)
// check:     gemm cooperative * f16 matrices *
