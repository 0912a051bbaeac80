// The loop is one kernel, with its counter, its predicate and both copies of the vector in shared memory.
func.func @main(%start: tensor<64xf32>, %w: tensor<64x64xf32>, %count: tensor<i32>) -> tensor<64xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %y:2 = stablehlo.while(%i = %zero, %x = %start) : tensor<i32>, tensor<64xf32>
  cond {
    %more = stablehlo.compare LT, %i, %count : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %one = stablehlo.constant dense<1> : tensor<i32>
    %next = stablehlo.add %i, %one : tensor<i32>
    %product = stablehlo.dot_general %w, %x, contracting_dims = [1] x [0] : (tensor<64x64xf32>, tensor<64xf32>) -> tensor<64xf32>
    stablehlo.return %next, %product : tensor<i32>, tensor<64xf32>
  }
  return %y#1 : tensor<64xf32>
}

// profile: h100, adreno740
// pass: persist
// check: ...
// check: while *: persistent kernel, 544 bytes shared, * threads
// check: ...
