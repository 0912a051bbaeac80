"""The runners of JAX's and StableHLO's own test suites."""

import re
import sys

from helpers import ROOT, run

STABLEHLO_TESTS = (sys.executable, ROOT / "benches/stablehlo_tests.py")
#: As StableHLO's `testdata` has them.
PRODUCT = """
func.func public @main() -> (tensor<2xf32> {jax.result_info = ""}) {
  %0:2 = call @inputs() : () -> (tensor<2xf32>, tensor<2xf32>)
  %1 = call @expected() : () -> tensor<2xf32>
  %2 = stablehlo.multiply %0#0, %0#1 : tensor<2xf32>
  stablehlo.custom_call @check.expect_close(%2, %1) : (tensor<2xf32>, tensor<2xf32>) -> ()
  return %2 : tensor<2xf32>
}
func.func private @inputs() -> (tensor<2xf32>, tensor<2xf32>) {
  %a = stablehlo.constant dense<[2.0, 3.0]> : tensor<2xf32>
  %b = stablehlo.constant dense<[5.0, 7.0]> : tensor<2xf32>
  return %a, %b : tensor<2xf32>, tensor<2xf32>
}
func.func private @expected() -> tensor<2xf32> {
  %c = stablehlo.constant dense<[10.0, EXPECTED]> : tensor<2xf32>
  return %c : tensor<2xf32>
}"""
#: As its `testdata/quantized` has them.
ROUND_TRIP = """
func.func @another_test() { return }
// -----
func.func @main() -> tensor<i1> {
  %x = stablehlo.constant dense<[0.3, 99.0]> : tensor<2xf32>
  %expected = stablehlo.constant dense<[0.5, EXPECTED]> : tensor<2xf32>
  %0 = stablehlo.uniform_quantize %x : (tensor<2xf32>) -> tensor<2x!quant.uniform<i8:f32, 0.5>>
  %1 = stablehlo.uniform_dequantize %0 : (tensor<2x!quant.uniform<i8:f32, 0.5>>) -> tensor<2xf32>
  %2 = stablehlo.custom_call @check.eq(%expected, %1) : (tensor<2xf32>, tensor<2xf32>) -> tensor<i1>
  return %2 : tensor<i1>
}"""


def test_a_case_of_every_primitive():
    output = run(sys.executable, ROOT / "benches/harnesses.py", "--each-group", 1, "--jobs", 1).stdout
    assert int(re.findall(r"(\d+) passed", output)[-1]) >= 125, output


def test_only_stablehlo_programs_that_give_what_they_state_pass(tmp_path):
    programs = {
        "close": PRODUCT.replace("EXPECTED", "21.00001"),
        "wrong": PRODUCT.replace("EXPECTED", "21.01"),
        "unchecked": re.sub(r".*@check.*", "", PRODUCT.replace("EXPECTED", "21.0")),
        "quantized_equal": ROUND_TRIP.replace("EXPECTED", "63.5"),
        "quantized_close": ROUND_TRIP.replace("EXPECTED", "63.50001"),
    }
    for name, text in programs.items():
        (tmp_path / f"{name}.mlir").write_text(text)
    output = run(*STABLEHLO_TESTS, tmp_path, "--jobs", 1, status=1).stdout
    failed = re.findall(r"(?m)^failed (\w+): AssertionError", output)
    assert failed == ["quantized_close", "unchecked", "wrong"], output
    assert output.endswith("2 passed, 3 failed, 0 crashed, 0 skipped\n")


def test_a_stablehlo_program_gets_its_inputs_at_run_time(tmp_path):
    """A program that was folded would have no kernel that computes."""
    (tmp_path / "product.mlir").write_text(PRODUCT.replace("EXPECTED", "21.0"))
    run(*STABLEHLO_TESTS, tmp_path, "--jobs", 1, VKPJRT_DUMP_DIR=tmp_path / "dump")
    (kernel,) = tmp_path.glob("dump/*/*.spv")
    assert "OpFMul" in run("spirv-dis", kernel).stdout
