// What vmap makes of `while x < limit: x *= x`. Each workgroup loops until its own cohort has finished.
func.func @main(%start: tensor<100000xf32>, %limit: tensor<100000xf32>) -> tensor<100000xf32> {
  %y = stablehlo.while(%x = %start) : tensor<100000xf32>
  cond {
    %false = stablehlo.constant dense<false> : tensor<i1>
    %pending = stablehlo.compare LT, %x, %limit : (tensor<100000xf32>, tensor<100000xf32>) -> tensor<100000xi1>
    %any = stablehlo.reduce(%pending init: %false) applies stablehlo.or across dimensions = [0] : (tensor<100000xi1>, tensor<i1>) -> tensor<i1>
    stablehlo.return %any : tensor<i1>
  } do {
    %pending = stablehlo.compare LT, %x, %limit : (tensor<100000xf32>, tensor<100000xf32>) -> tensor<100000xi1>
    %square = stablehlo.multiply %x, %x : tensor<100000xf32>
    %next = stablehlo.select %pending, %square, %x : tensor<100000xi1>, tensor<100000xf32>
    stablehlo.return %next : tensor<100000xf32>
  }
  return %y : tensor<100000xf32>
}

// profile: h100, navi31, dg2, adreno740
// pass: persist
// check: ...
// check: parallel *: persistent kernel, * bytes shared, 256 threads, * workgroups
// check: ...
