// The columns are strided, so a workgroup takes four or more. Four fill 32 KiB of shared memory, with no padding.
func.func @main(%image: tensor<1024x1024xf32>) -> tensor<1024x513xcomplex<f32>> {
  %y = stablehlo.fft %image, type = RFFT, length = [1024, 1024] : (tensor<1024x1024xf32>) -> tensor<1024x513xcomplex<f32>>
  return %y : tensor<1024x513xcomplex<f32>>
}

// profile: h100
// check: * = fft pass of *
// check:     fft 8x8x8, 2 lines in shared memory, 128 threads
// check: * = fft pass of *
// check:     fft 16x8x8, 4 lines in shared memory, 256 threads

// profile: adreno740
// check: * = fft pass of *
// check:     fft 8x8x8, *
// check: * = fft pass of *
// check:     fft 16x8x8, 4 lines in swizzled shared memory, 256 threads
