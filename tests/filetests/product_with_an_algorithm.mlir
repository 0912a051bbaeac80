// BF16_BF16_F32_X3 is three products of bf16 components, each on the matrix units.
func.func @main(%a: tensor<2048x512xf32>, %b: tensor<512x2048xf32>) -> tensor<2048x2048xf32> {
  %y = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0], algorithm = <lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 3, allow_imprecise_accumulation = false> : (tensor<2048x512xf32>, tensor<512x2048xf32>) -> tensor<2048x2048xf32>
  return %y : tensor<2048x2048xf32>
}

// profile: h100, gfx1201, bmg
// check: ...
// check:     gemm cooperative * bf16 matrices *
// check: ...
// check:     gemm cooperative * bf16 matrices *
// check: ...
// check:     gemm cooperative * bf16 matrices *
// check: ...
