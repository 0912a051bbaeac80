// Sums of i8 in i32 take the matrix units too.
func.func @main(%a: tensor<512x512xi8>, %b: tensor<512x512xi8>) -> tensor<512x512xi32> {
  %y = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (tensor<512x512xi8>, tensor<512x512xi8>) -> tensor<512x512xi32>
  return %y : tensor<512x512xi32>
}

// profile: h100, rtx4090, ampere-nvk, navi31, gfx1201, bmg
// check: * = matmul 1x512x512x512 of (%0, %1)
// check:     gemm cooperative * i8 matrices *
