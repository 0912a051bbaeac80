// A team pools its sums by shuffles, except on PanVK, where those are loops.
func.func @main(%x: tensor<4096x1024xf32>) -> tensor<4096xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %y = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<4096x1024xf32>, tensor<f32>) -> tensor<4096xf32>
  return %y : tensor<4096xf32>
}

// profile: ampere-nvk
// check: * = reduce over rows 4096x1024 of (%0)
// check:     reduce 1x4, teams of 64, unrolled, 256 threads in subgroups of 32

// profile: mali-g610
// check: * = reduce over rows 4096x1024 of (%0)
// check:     reduce 1x4, teams of 128, unrolled, 256 threads
