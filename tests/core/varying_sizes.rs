//! Kernels that take their sizes at run time are the same at other sizes, on each stored profile.

use vkpjrt::compiler::{Feedback, compile};
use vkpjrt::plan::Plan;
use vkpjrt::stablehlo;
use vkpjrt::target::Profile;

/// In each, `N` stands for the size that varies.
const DENSE: &str = "
func.func @main(%x: tensor<Nx256xf16>, %w: tensor<256x512xf16>) -> tensor<Nx512xf16> {
  %product = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<Nx256xf16>, tensor<256x512xf16>) -> tensor<Nx512xf16>
  return %product : tensor<Nx512xf16>
}";
const ATTENTION: &str = "
func.func @main(%q: tensor<4xNx32xf32>, %k: tensor<4xNx32xf32>, %v: tensor<4xNx32xf32>) -> tensor<4xNx32xf32> {
  %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %scores = stablehlo.dot_general %q, %k, batching_dims = [0] x [0], contracting_dims = [2] x [2] : (tensor<4xNx32xf32>, tensor<4xNx32xf32>) -> tensor<4xNxNxf32>
  %max = stablehlo.reduce(%scores init: %lowest) applies stablehlo.maximum across dimensions = [2] : (tensor<4xNxNxf32>, tensor<f32>) -> tensor<4xNxf32>
  %maxes = stablehlo.broadcast_in_dim %max, dims = [0, 1] : (tensor<4xNxf32>) -> tensor<4xNxNxf32>
  %shifted = stablehlo.subtract %scores, %maxes : tensor<4xNxNxf32>
  %powers = stablehlo.exponential %shifted : tensor<4xNxNxf32>
  %sum = stablehlo.reduce(%powers init: %zero) applies stablehlo.add across dimensions = [2] : (tensor<4xNxNxf32>, tensor<f32>) -> tensor<4xNxf32>
  %sums = stablehlo.broadcast_in_dim %sum, dims = [0, 1] : (tensor<4xNxf32>) -> tensor<4xNxNxf32>
  %weights = stablehlo.divide %powers, %sums : tensor<4xNxNxf32>
  %y = stablehlo.dot_general %weights, %v, batching_dims = [0] x [0], contracting_dims = [2] x [1] : (tensor<4xNxNxf32>, tensor<4xNx32xf32>) -> tensor<4xNx32xf32>
  return %y : tensor<4xNx32xf32>
}";
const MEAN: &str = "
func.func @main(%x: tensor<3xNx64xf32>) -> tensor<3x64xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %count = stablehlo.constant dense<N.0> : tensor<3x64xf32>
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<3xNx64xf32>, tensor<f32>) -> tensor<3x64xf32>
  %mean = stablehlo.divide %sum, %count : tensor<3x64xf32>
  return %mean : tensor<3x64xf32>
}";
const SWAPPED_AXES: &str = "
func.func @main(%x: tensor<Nx3x64xf32>) -> tensor<3xNx64xf32> {
  %y = stablehlo.transpose %x, dims = [1, 0, 2] : (tensor<Nx3x64xf32>) -> tensor<3xNx64xf32>
  return %y : tensor<3xNx64xf32>
}";
const WRAPPED_INDEX: &str = "
func.func @main(%x: tensor<Nx64xf32>, %from_end: tensor<i32>) -> tensor<1x64xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %length = stablehlo.constant dense<N> : tensor<i32>
  %row = stablehlo.add %from_end, %length : tensor<i32>
  %y = stablehlo.dynamic_slice %x, %row, %zero, sizes = [1, 64] : (tensor<Nx64xf32>, tensor<i32>, tensor<i32>) -> tensor<1x64xf32>
  return %y : tensor<1x64xf32>
}";

fn plan(text: &str, size: usize, profile: &Profile, sizes_vary: bool) -> Plan {
    let module = stablehlo::read(text.replace('N', &size.to_string()).into(), &|_| None).unwrap();
    let feedback = Feedback { sizes_vary, ..Feedback::default() };
    compile(&stablehlo::lower(&module).unwrap(), &profile.target(), &feedback, &mut |_, _| Ok(())).unwrap()
}

#[test]
fn a_size_that_tiles_divide_has_the_kernels_of_one_that_they_do_not() {
    for name in ["lavapipe", "lavapipe22", "h100", "navi31", "adreno740"] {
        let profile = Profile::named(name).unwrap();
        for text in [DENSE, ATTENTION, MEAN, SWAPPED_AXES, WRAPPED_INDEX] {
            let [odd, even] = [111, 112].map(|size| plan(text, size, &profile, true));
            assert!(odd.kernels == even.kernels, "on {name}:{text}\n{odd}\n{even}");
            assert_ne!(odd.dispatches()[0].sizes, even.dispatches()[0].sizes);
        }
    }
}

#[test]
fn a_program_of_one_size_takes_none_at_run_time() {
    let profile = Profile::named("h100").unwrap();
    for text in [DENSE, ATTENTION, MEAN, SWAPPED_AXES, WRAPPED_INDEX] {
        let [odd, even] = [111, 112].map(|size| plan(text, size, &profile, false));
        assert!(odd.kernels != even.kernels && odd.kernels.iter().all(|kernel| kernel.size_count == 0));
    }
}

#[test]
fn a_dispatch_must_pass_the_sizes_that_its_kernel_takes() {
    let mut plan = plan(MEAN, 101, &Profile::named("lavapipe").unwrap(), true);
    plan.verify().unwrap();
    plan.kernels[0].size_count += 1;
    assert!(plan.verify().unwrap_err().to_string().contains("wrong number of sizes"));
}
