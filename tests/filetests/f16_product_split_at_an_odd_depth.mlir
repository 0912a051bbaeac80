// Four tiles would leave a GPU idle, and 8,191 is a prime. The split keeps the matrix units.
func.func @main(%a: tensor<128x8191xf16>, %b: tensor<8191x128xf16>) -> tensor<128x128xf16> {
  %y = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (tensor<128x8191xf16>, tensor<8191x128xf16>) -> tensor<128x128xf16>
  return %y : tensor<128x128xf16>
}

// profile: h100, navi31, bmg
// check: * = matmul 1x128x128x8191 of (%0, %1)
// check:     gemm cooperative * f16 matrices *, split-K *
// check:     sum * parts, *
