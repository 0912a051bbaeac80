// A thread keeps as many totals as its registers allow.
func.func @main(%a: tensor<4096x4096xf32>, %b: tensor<4096x4096xf32>) -> tensor<4096x4096xf32> {
  %y = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (tensor<4096x4096xf32>, tensor<4096x4096xf32>) -> tensor<4096x4096xf32>
  return %y : tensor<4096x4096xf32>
}

// profile: h100, navi31
// check: * = matmul 1x4096x4096x4096 of (%0, %1)
// check:     gemm shared-tile 128x128x8, 8x8x8 a thread, *

// profile: tgl, bmg
// check: * = matmul 1x4096x4096x4096 of (%0, %1)
// check:     gemm shared-tile *, 8x4x8 a thread, *

// profile: adreno740
// check: * = matmul 1x4096x4096x4096 of (%0, %1)
// check:     gemm shared-tile *, 4x8x* a thread, *

// profile: mali-g610
// check: * = matmul 1x4096x4096x4096 of (%0, %1)
// check:     gemm shared-tile *, 4x4x* a thread, *

// profile: lavapipe
// check: * = matmul 1x4096x4096x4096 of (%0, %1)
// check:     gemm subgroup-tile 32x8 a lane, *
