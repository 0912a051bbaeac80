// One row needs no tile: the weights are read once, by enough threads to fill the device.
func.func @main(%a: tensor<1x4096xf32>, %b: tensor<4096x4096xf32>) -> tensor<1x4096xf32> {
  %y = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (tensor<1x4096xf32>, tensor<4096x4096xf32>) -> tensor<1x4096xf32>
  return %y : tensor<1x4096xf32>
}

// profile: h100
// check: * = matmul 1x1x4096x4096 of (%0, %1)
// check:     gemv 1x4x4, interleaved teams of 32, *

// profile: tgl, adreno740
// check: * = matmul 1x1x4096x4096 of (%0, %1)
// check:     gemv 1x4x4, interleaved teams of 4, *

// profile: lavapipe
// check: * = matmul 1x1x4096x4096 of (%0, %1)
// check:     gemv 1x16x4, epilogue x16, 8 threads
