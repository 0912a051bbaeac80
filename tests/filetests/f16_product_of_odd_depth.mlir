// The depth is padded as it passes through shared memory, so the operands stay f16.
func.func @main(%a: tensor<512x1001xf16>, %b: tensor<1001x512xf16>) -> tensor<512x512xf32> {
  %y = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (tensor<512x1001xf16>, tensor<1001x512xf16>) -> tensor<512x512xf32>
  return %y : tensor<512x512xf32>
}

// profile: h100, rtx4090, ampere-nvk, navi31, gfx1201, bmg
// check: * = matmul 1x512x512x1001 of (%0, %1)
// check:     gemm cooperative * f16 matrices *

// Arc A's matrix units are slower than its FMAs, and RDNA 2 has none.
// profile: dg2, navi21
// check: * = matmul 1x512x512x1001 of (%0, %1)
// check:     gemm shared-tile *
