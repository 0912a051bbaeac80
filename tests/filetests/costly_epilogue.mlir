// A thread has 64 totals, and the kernel has copies of `tanh` for only some of them.
func.func @main(%x: tensor<4096x64xf32>, %w: tensor<64x4096xf32>) -> tensor<4096x4096xf32> {
  %product = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<4096x64xf32>, tensor<64x4096xf32>) -> tensor<4096x4096xf32>
  %y = stablehlo.tanh %product : tensor<4096x4096xf32>
  return %y : tensor<4096x4096xf32>
}

// profile: h100
// check: * = matmul 1x4096x4096x64 of (%0, %1)
// check:     gemm shared-tile 128x128x8, 8x8x8 a thread, epilogue x32, 256 threads
