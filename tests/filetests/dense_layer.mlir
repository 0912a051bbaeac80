// `tanh(x @ w.T + b)`, which docs/architecture.md follows through the passes.
func.func @main(%x: tensor<64x8192xf32>, %w: tensor<128x8192xf32>, %b: tensor<128xf32>) -> tensor<64x128xf32> {
  %wt = stablehlo.transpose %w, dims = [1, 0] : (tensor<128x8192xf32>) -> tensor<8192x128xf32>
  %product = stablehlo.dot_general %x, %wt, contracting_dims = [1] x [0] : (tensor<64x8192xf32>, tensor<8192x128xf32>) -> tensor<64x128xf32>
  %biases = stablehlo.broadcast_in_dim %b, dims = [1] : (tensor<128xf32>) -> tensor<64x128xf32>
  %sum = stablehlo.add %product, %biases : tensor<64x128xf32>
  %y = stablehlo.tanh %sum : tensor<64x128xf32>
  return %y : tensor<64x128xf32>
}

// profile: h100
// check: %7 : tensor<64x128xf32> = matmul 1x64x128x8192 of (%0, %1, %2)
// check:     gemm shared-tile 64x64x16, 4x4x16 a thread, split-K 32, 256 threads
// check:     sum 32 parts, 256 threads

// profile: adreno740
// check: %7 : tensor<64x128xf32> = matmul 1x64x128x8192 of (%0, %1, %2)
// check:     gemm shared-tile 64x32x8, 4x4x8 a thread, split-K 4, 128 threads
// check:     sum 4 parts, 256 threads

// profile: lavapipe
// check: %7 : tensor<64x128xf32> = matmul 1x64x128x8192 of (%0, %1, %2)
// check:     gemm subgroup-tile 16x8 a lane, epilogue x8, 8 threads in subgroups of 8
