// A small matrix gets a thread, and a larger one a workgroup, which on a GPU keeps it in shared memory.
func.func @main(%small: tensor<4096x6x6xf32>, %medium: tensor<3x60x60xf32>) -> (tensor<4096x6x6xf32>, tensor<3x60x60xf32>) {
  %first = stablehlo.cholesky %small, lower = true : tensor<4096x6x6xf32>
  %second = stablehlo.cholesky %medium, lower = true : tensor<3x60x60xf32>
  return %first, %second : tensor<4096x6x6xf32>, tensor<3x60x60xf32>
}

// profile: h100, adreno740
// check: ...
// check:     cholesky in registers, a thread each, *
// check: ...
// check:     cholesky in shared memory, a workgroup each, 64 threads*
// check: ...

// profile: lavapipe
// check: ...
// check:     cholesky in registers, a thread each, *
// check: ...
// check:     cholesky in place, a workgroup each, 8 threads*
// check: ...
