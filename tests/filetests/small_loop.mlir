// The loop is one kernel. A dispatch of it must end within 20 ms, so slower memory gets fewer trips.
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

// profile: h100
// pass: persist
// check: ...
// check: while *: persistent kernel, up to 524 trips, 256 threads
// check: ...

// profile: adreno740
// pass: persist
// check: ...
// check: while *: persistent kernel, up to 262 trips, 256 threads
// check: ...
