// Without an atomic add for f32, a million updates of ten bins would wait for each other.
func.func @main(%bins: tensor<10xf32>, %at: tensor<1000000x1xi32>, %updates: tensor<1000000xf32>) -> tensor<10xf32> {
  %y = "stablehlo.scatter"(%bins, %at, %updates) <{scatter_dimension_numbers = #stablehlo.scatter<
      inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
  ^bb0(%old: tensor<f32>, %new: tensor<f32>):
    %sum = stablehlo.add %old, %new : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) : (tensor<10xf32>, tensor<1000000x1xi32>, tensor<1000000xf32>) -> tensor<10xf32>
  return %y : tensor<10xf32>
}

// profile: navi21, adreno740
// check: * = scatter of (%1, %2)
// check:     scatter merged in shared memory, *

// profile: h100
// check: * = scatter of (%1, %2)
// check:     scatter x1, *
