// One kernel, whose teams pool by shuffles wherever a subgroup's size is known.
func.func @main(%x: tensor<4096x1024xf32>) -> tensor<4096x1024xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<4096x1024xf32>, tensor<f32>) -> tensor<4096xf32>
  %sums = stablehlo.broadcast_in_dim %sum, dims = [0] : (tensor<4096xf32>) -> tensor<4096x1024xf32>
  %y = stablehlo.divide %x, %sums : tensor<4096x1024xf32>
  return %y : tensor<4096x1024xf32>
}

// profile: h100, m1-moltenvk
// check: * = reduce over rows 4096x1024 of (%0)
// check:     reduce 1x4, teams of 64, unrolled, 256 threads in subgroups of 32

// profile: tgl
// check: * = reduce over rows 4096x1024 of (%0)
// check:     reduce 1x4, teams of 64, unrolled, 256 threads in subgroups of 16
