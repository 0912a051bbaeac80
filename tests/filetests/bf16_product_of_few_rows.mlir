// Twelve tokens take the matrix units, in tiles no taller than the unit needs.
func.func @main(%a: tensor<12x4096xbf16>, %b: tensor<4096x4096xbf16>) -> tensor<12x4096xbf16> {
  %y = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (tensor<12x4096xbf16>, tensor<4096x4096xbf16>) -> tensor<12x4096xbf16>
  return %y : tensor<12x4096xbf16>
}

// profile: h100, gfx1201, bmg
// check: * = matmul 1x12x4096x4096 of (%0, %1)
// check:     gemm cooperative 16x* bf16 matrices *
// check: ...

// profile: ampere-nvk
// check: * = matmul 1x12x4096x4096 of (%0, %1)
// check:     gemm shared-tile *
// check: ...
