// Twelve heads of 128 queries cannot fill a large GPU. It splits the keys, and still stores no scores.
func.func @main(%q: tensor<12x128x64xf32>, %k: tensor<12x4096x64xf32>, %v: tensor<12x4096x64xf32>) -> tensor<12x128x64xf32> {
  %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %scores = stablehlo.dot_general %q, %k, batching_dims = [0] x [0], contracting_dims = [2] x [2] : (tensor<12x128x64xf32>, tensor<12x4096x64xf32>) -> tensor<12x128x4096xf32>
  %max = stablehlo.reduce(%scores init: %lowest) applies stablehlo.maximum across dimensions = [2] : (tensor<12x128x4096xf32>, tensor<f32>) -> tensor<12x128xf32>
  %maxes = stablehlo.broadcast_in_dim %max, dims = [0, 1] : (tensor<12x128xf32>) -> tensor<12x128x4096xf32>
  %shifted = stablehlo.subtract %scores, %maxes : tensor<12x128x4096xf32>
  %powers = stablehlo.exponential %shifted : tensor<12x128x4096xf32>
  %sum = stablehlo.reduce(%powers init: %zero) applies stablehlo.add across dimensions = [2] : (tensor<12x128x4096xf32>, tensor<f32>) -> tensor<12x128xf32>
  %sums = stablehlo.broadcast_in_dim %sum, dims = [0, 1] : (tensor<12x128xf32>) -> tensor<12x128x4096xf32>
  %weights = stablehlo.divide %powers, %sums : tensor<12x128x4096xf32>
  %y = stablehlo.dot_general %weights, %v, batching_dims = [0] x [0], contracting_dims = [2] x [1] : (tensor<12x128x4096xf32>, tensor<12x4096x64xf32>) -> tensor<12x128x64xf32>
  return %y : tensor<12x128x64xf32>
}

// profile: h100, rtx4090, navi31
// check: * = attention 12x128x64x4096 with its scores of (%0, %1, %2)
// check:     flash-attention *, 64 columns, keys split *
// check:     merge * parts of attention, *

// profile: m1-moltenvk, adreno740, mali-g610
// check: * = attention 12x128x64x4096 with its scores of (%0, %1, %2)
// check:     flash-attention *

// profile: tgl
// check: * = attention 12x128x64x4096 with its scores of (%0, %1, %2)
// check:     flash-attention * in subgroups of 8

// profile: lavapipe
// check: * = attention 12x128x64x4096 with its scores of (%0, %1, %2)
// check:     flash-attention subgroup-tile *
