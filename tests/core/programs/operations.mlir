// Most kinds of operation, attribute and type, within what StableHLO 1.0.0 can hold.
// After a change, run serialize.py to write the bytecode beside this file again.
module @operations attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(
      %x: tensor<4x6xf32> {tf.aliasing_output = 0 : i32},
      %indices: tensor<3x1xi32> {mhlo.memory_kind = "pinned_host"},
      %token: !stablehlo.token)
      -> (tensor<4x6xf32>, tensor<4xi32>, tensor<1x2x3x1xbf16>, tensor<3x6xcomplex<f32>>, tensor<3xi4>, !stablehlo.token) {
    %zero = stablehlo.constant dense<0.0> : tensor<f32>
    %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %start = stablehlo.constant dense<0> : tensor<i32>
    %mask = stablehlo.constant dense<[true, false, false, true, true, false]> : tensor<6xi1>
    %narrow = stablehlo.constant dense<[-8, 7, 0]> : tensor<3xi4>

    %0 = stablehlo.broadcast_in_dim %mask, dims = [1] : (tensor<6xi1>) -> tensor<4x6xi1>
    %1 = stablehlo.exponential %x : tensor<4x6xf32>
    %2 = stablehlo.select %0, %x, %1 : tensor<4x6xi1>, tensor<4x6xf32>
    %3 = stablehlo.transpose %2, dims = [1, 0] : (tensor<4x6xf32>) -> tensor<6x4xf32>
    %4 = stablehlo.dot_general %x, %3, contracting_dims = [1] x [0], precision = [HIGHEST, DEFAULT]
        : (tensor<4x6xf32>, tensor<6x4xf32>) -> tensor<4x4xf32>
    %5 = stablehlo.slice %4 [0:4, 1:4:2] : (tensor<4x4xf32>) -> tensor<4x2xf32>
    %6 = stablehlo.pad %5, %zero, low = [0, 2], high = [0, -1], interior = [0, 3]
        : (tensor<4x2xf32>, tensor<f32>) -> tensor<4x6xf32>
    %7 = stablehlo.reduce_precision %6, format = e5m10 : tensor<4x6xf32>
    %8:2 = stablehlo.while(%trip = %start, %state = %7) : tensor<i32>, tensor<4x6xf32> cond {
      %limit = stablehlo.constant dense<3> : tensor<i32>
      %more = stablehlo.compare LT, %trip, %limit, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    } do {
      %one = stablehlo.constant dense<1> : tensor<i32>
      %next = stablehlo.add %trip, %one : tensor<i32>
      %chosen = "stablehlo.case"(%trip) ({
        %called = func.call @sorted(%state) : (tensor<4x6xf32>) -> tensor<4x6xf32>
        stablehlo.return %called : tensor<4x6xf32>
      }, {
        %product = stablehlo.multiply %state, %x : tensor<4x6xf32>
        stablehlo.return %product : tensor<4x6xf32>
      }) : (tensor<i32>) -> tensor<4x6xf32>
      stablehlo.return %next, %chosen : tensor<i32>, tensor<4x6xf32>
    }

    %9 = stablehlo.iota dim = 1 : tensor<4x6xi32>
    %10:2 = stablehlo.reduce(%x init: %lowest), (%9 init: %start) across dimensions = [1]
        : (tensor<4x6xf32>, tensor<4x6xi32>, tensor<f32>, tensor<i32>) -> (tensor<4xf32>, tensor<4xi32>)
      reducer(%a: tensor<f32>, %b: tensor<f32>) (%i: tensor<i32>, %j: tensor<i32>) {
      %wins = stablehlo.compare GE, %a, %b, TOTALORDER : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %value = stablehlo.select %wins, %a, %b : tensor<i1>, tensor<f32>
      %index = stablehlo.select %wins, %i, %j : tensor<i1>, tensor<i32>
      stablehlo.return %value, %index : tensor<f32>, tensor<i32>
    }

    %11 = stablehlo.reshape %x : (tensor<4x6xf32>) -> tensor<1x4x6x1xf32>
    %kernel = stablehlo.constant dense<[[[[1.0]], [[2.0]]], [[[3.0]], [[-4.5e-1]]]]> : tensor<2x2x1x1xf32>
    %12 = stablehlo.convolution(%11, %kernel) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f],
        window = {stride = [2, 2], pad = [[0, 0], [1, 0]], rhs_dilate = [1, 2], reverse = [false, true]}
        {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
        : (tensor<1x4x6x1xf32>, tensor<2x2x1x1xf32>) -> tensor<1x2x3x1xf32>
    %13 = stablehlo.convert %12 : (tensor<1x2x3x1xf32>) -> tensor<1x2x3x1xbf16>

    %14 = "stablehlo.gather"(%x, %indices) <{
      dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>,
      slice_sizes = array<i64: 1, 6>
    }> : (tensor<4x6xf32>, tensor<3x1xi32>) -> tensor<3x6xf32>
    %15 = "stablehlo.scatter"(%8#1, %indices, %14) <{
      scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>
    }> ({
    ^bb0(%old: tensor<f32>, %new: tensor<f32>):
      %larger = stablehlo.maximum %old, %new : tensor<f32>
      stablehlo.return %larger : tensor<f32>
    }) : (tensor<4x6xf32>, tensor<3x1xi32>, tensor<3x6xf32>) -> tensor<4x6xf32>
    %16 = "stablehlo.reduce_window"(%14, %zero) <{
      padding = dense<[[0, 0], [1, 1]]> : tensor<2x2xi64>, window_dimensions = array<i64: 1, 3>
    }> ({
    ^bb0(%sum: tensor<f32>, %term: tensor<f32>):
      %total = stablehlo.add %sum, %term : tensor<f32>
      stablehlo.return %total : tensor<f32>
    }) : (tensor<3x6xf32>, tensor<f32>) -> tensor<3x6xf32>
    %17 = stablehlo.complex %14, %16 : tensor<3x6xcomplex<f32>>
    %18 = stablehlo.tuple %17, %narrow : tuple<tensor<3x6xcomplex<f32>>, tensor<3xi4>>
    %19 = stablehlo.get_tuple_element %18[0] : (tuple<tensor<3x6xcomplex<f32>>, tensor<3xi4>>) -> tensor<3x6xcomplex<f32>>

    %20 = stablehlo.custom_call @Sharding(%15) {mhlo.sharding = "{replicated}"} : (tensor<4x6xf32>) -> tensor<4x6xf32>
    %21 = stablehlo.composite "user.sorted" %20 {decomposition = @sorted} : (tensor<4x6xf32>) -> tensor<4x6xf32>
    %22 = "stablehlo.send"(%10#0, %token) <{
      channel_handle = #stablehlo.channel_handle<handle = 7, type = 2>, is_host_transfer = true
    }> : (tensor<4xf32>, !stablehlo.token) -> !stablehlo.token
    return %21, %10#1, %13, %19, %narrow, %22
        : tensor<4x6xf32>, tensor<4xi32>, tensor<1x2x3x1xbf16>, tensor<3x6xcomplex<f32>>, tensor<3xi4>, !stablehlo.token
  }

  func.func private @sorted(%x: tensor<4x6xf32>) -> tensor<4x6xf32> {
    %0 = "stablehlo.sort"(%x) <{dimension = 0 : i64}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %less = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
      stablehlo.return %less : tensor<i1>
    }) : (tensor<4x6xf32>) -> tensor<4x6xf32> loc("sort"(callsite("model.py":12:4 to :9 at "main.py":3:0)))
    return %0 : tensor<4x6xf32>
  }
}
