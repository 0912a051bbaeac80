// The operations that take sizes as operands, and those of other dialects that compute them.
func.func @main(%x: tensor<?x?xf32>, %start: tensor<2xi64>) -> (tensor<?x?xf32>, tensor<?x?xi32>, tensor<?x?xui32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %ones = arith.constant dense<1> : tensor<2xindex>
  %rows = tensor.dim %x, %c0 : tensor<?x?xf32>
  %shape = shape.shape_of %x : tensor<?x?xf32> -> tensor<2xindex>
  %columns = tensor.extract %shape[%c1] : tensor<2xindex>
  %count = shape.num_elements %shape : tensor<2xindex> -> index
  %half = arith.ceildivsi %columns, %c2 : index
  %twice = arith.shli %half, %c1 : index
  %extra = arith.subi %twice, %columns : index
  %none = tensor.splat %c0 : tensor<2xindex>
  %high = tensor.from_elements %c0, %extra : tensor<2xindex>
  %padded = stablehlo.dynamic_pad %x, %zero, %none, %high, %none
      : (tensor<?x?xf32>, tensor<f32>, tensor<2xindex>, tensor<2xindex>, tensor<2xindex>) -> tensor<?x?xf32>
  %pairs = tensor.expand_shape %padded [[0], [1, 2]] output_shape [%rows, %half, 2]
      : tensor<?x?xf32> into tensor<?x?x2xf32>
  %long = tensor.collapse_shape %pairs [[0, 1], [2]] : tensor<?x?x2xf32> into tensor<?x2xf32>
  %sizes = tensor.from_elements %rows, %half : tensor<2xindex>
  %first = arith.index_cast %start : tensor<2xi64> to tensor<2xindex>
  %limit = arith.addi %first, %sizes : tensor<2xindex>
  %part = stablehlo.real_dynamic_slice %x, %first, %limit, %ones
      : (tensor<?x?xf32>, tensor<2xindex>, tensor<2xindex>, tensor<2xindex>) -> tensor<?x?xf32>
  %column = shape.const_shape [1, 1] : tensor<2xindex>
  %fits = shape.cstr_broadcastable %sizes, %column : tensor<2xindex>, tensor<2xindex>
  %sum = shape.assuming %fits -> (tensor<?x?xf32>) {
    %both = shape.broadcast %sizes, %column : tensor<2xindex>, tensor<2xindex> -> tensor<2xindex>
    %0 = stablehlo.dynamic_iota %both, dim = 1 : (tensor<2xindex>) -> tensor<?x?xf32>
    %1 = stablehlo.add %0, %part : tensor<?x?xf32>
    shape.assuming_yield %1 : tensor<?x?xf32>
  }
  %padding = stablehlo.constant dense<[[0, 1], [2, 0]]> : tensor<2x2xi32>
  %pooled = stablehlo.custom_call @stablehlo.dynamic_reduce_window(%sum, %zero, %sizes, %ones, %ones, %ones, %padding)
      {called_computations = [@add]}
      : (tensor<?x?xf32>, tensor<f32>, tensor<2xindex>, tensor<2xindex>, tensor<2xindex>, tensor<2xindex>, tensor<2x2xi32>)
      -> tensor<?x?xf32>
  %k = tensor.from_elements %half : tensor<index>
  %top:2 = stablehlo.custom_call @stablehlo.dynamic_top_k(%x, %k)
      : (tensor<?x?xf32>, tensor<index>) -> (tensor<?x?xf32>, tensor<?x?xi32>)
  %state = stablehlo.constant dense<[3, 4]> : tensor<2xui64>
  %random:2 = stablehlo.custom_call @stablehlo.dynamic_rng_bit_generator(%state, %shape)
      {rng_algorithm = #stablehlo<rng_algorithm PHILOX>}
      : (tensor<2xui64>, tensor<2xindex>) -> (tensor<2xui64>, tensor<?x?xui32>)
  return %pooled, %top#1, %random#1 : tensor<?x?xf32>, tensor<?x?xi32>, tensor<?x?xui32>
}

func.func private @add(%a: tensor<f32>, %b: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.add %a, %b : tensor<f32>
  return %0 : tensor<f32>
}
