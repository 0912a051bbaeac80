"""What real GPU drivers make of the GPU family's kernels. They compile here, and run nothing."""

import functools
import os
import re
import sys
from pathlib import Path

import pytest

import command_line
import sweep
from helpers import ROOT, driver, run
from test_workloads import WORKLOADS, dump_workloads

#: One or two programs for each template, and a model whose kernels have fused loads and stores.
SHORT_SWEEP = [
    *("matmul", "matmul_f16", "matmul_odd", "matvec", "matvec_bf16", "conv3x3", "conv3x3_f16"),
    *("attention", "attention_f16", "softmax", "norm_gelu", "sort", "segment_sum", "gpt_prefill"),
]
stablehlo = functools.cache(sweep.stablehlo)


@pytest.fixture
def command():
    if not os.environ.get("VKPJRT_TEST_GPU_DRIVERS"):
        pytest.skip("Mesa's GPU drivers are not unpacked: see the messages of `make test-tools`")
    return command_line.PROGRAM


@pytest.fixture(scope="module")
def arm_command():
    if not os.environ.get("VKPJRT_TEST_ARM_DRIVERS"):
        pytest.skip("Mali's driver is not unpacked: see the messages of `make arm-tools`")
    return Path(run(ROOT / "scripts/build-for-arm.sh", timeout=3600).stdout.strip())


def assert_no_faults(command, gpu, programs, jobs=1):
    faults = list(sweep.sweep(command, [gpu], {program: stablehlo(program) for program in programs}, jobs))
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("gpu", sweep.GPUS)
def test_short_sweep(command, gpu):
    assert_no_faults(command, gpu, SHORT_SWEEP)


@pytest.mark.slow
@pytest.mark.parametrize("gpu", sweep.GPUS)
def test_full_sweep(command, gpu):
    assert_no_faults(command, gpu, sweep.PROGRAMS, os.cpu_count())


@pytest.mark.slow
def test_full_sweep_of_mali(arm_command):
    assert_no_faults(arm_command, sweep.MALI, sweep.PROGRAMS, os.cpu_count())


def compile_on(command, gpu, source, folder):
    folder.mkdir(exist_ok=True)
    (folder / "p.mlir").write_text(source)
    settings = ["--set=cache=false", "--set=dump_dir=.", "--set=schedule=auto", "--set=profile=none"]
    run(sweep.ON_GPU, gpu, command, "compile", "p.mlir", "-o", "p.blob", *settings, cwd=folder)


@pytest.mark.parametrize(
    ("gpu", "element", "instruction"),
    [
        ("radv:navi31", "f16", "v_wmma_f32_16x16x16_f16"),
        ("radv:gfx1201", "bf16", "v_wmma_f32_16x16x16_bf16"),
        ("nvk:172", "f16", "hmma"),
        ("anv:bmg", "bf16", "dpas"),
    ],
)
@pytest.mark.parametrize("workload", ["matmul_odd", "conv3x3", "attention"])
def test_narrow_products_reach_the_matrix_units(command, gpu, element, instruction, workload, tmp_path):
    compile_on(command, gpu, stablehlo(f"{workload}_{element}"), tmp_path)
    assert any(instruction.encode() in report.read_bytes() for report in tmp_path.glob("*/kernel-*.txt"))


@pytest.mark.parametrize("rows", [2, 512])
@pytest.mark.parametrize(("gpu", "instruction"), [("radv:navi21", "v_dot4"), ("anv:tgl", "dp4a")])
def test_i8_products_reach_the_dot_product_instruction(command, gpu, instruction, rows, tmp_path):
    left, right, result = f"tensor<{rows}x1024xi8>", "tensor<512x1024xi8>", f"tensor<{rows}x512xi32>"
    source = f"""func.func @main(%a: {left}, %b: {right}) -> {result} {{
      %y = stablehlo.dot_general %a, %b, contracting_dims = [1] x [1] : ({left}, {right}) -> {result}
      return %y : {result} }}"""
    compile_on(command, gpu, source, tmp_path)
    reports = [path.read_text(errors="replace") for path in tmp_path.glob("*/kernel-*.txt")]
    assert any(instruction in report for report in reports)
    assert not any(sweep.spills(gpu, report) for report in reports)


def test_a_bf16_matrix_kernel_is_the_f16_one_with_other_types(command, tmp_path):
    """No driver here runs the first, and lavapipe runs the second."""
    source = (ROOT / "tests/filetests/f16_product_of_odd_depth.mlir").read_text()
    listings = []
    for element in ("f16", "bf16"):
        compile_on(command, "radv:gfx1201", source.replace("xf16", f"x{element}"), tmp_path / element)
        (kernel,) = (tmp_path / element).glob("*/*.spv")
        run("spirv-val", "--target-env", "vulkan1.2", kernel)
        listings.append(run("spirv-dis", "--raw-id", kernel).stdout)
    assert "BFloat16KHR" in listings[1]
    f16, bf16 = (listing[listing.index("OpLabel") :] for listing in listings)
    assert "OpCooperativeMatrixMulAddKHR" in f16
    assert f16 == bf16


def test_bf16_attention_has_the_matrix_instructions_of_f16(command, tmp_path):
    """Between them, the two round their weights in different ways."""
    listings = []
    for element in ("f16", "bf16"):
        compile_on(command, "radv:gfx1201", stablehlo(f"attention_{element}"), tmp_path / element)
        (kernel,) = (tmp_path / element).glob("*/kernel-0.spv")
        run("spirv-val", "--target-env", "vulkan1.2", kernel)
        listings.append(
            re.findall(r"Op(?:CooperativeMatrix\w+|ControlBarrier)", run("spirv-dis", kernel).stdout)
        )
    assert "OpCooperativeMatrixMulAddKHR" in listings[0]
    assert listings[0] == listings[1]


@pytest.mark.parametrize(("gpu", "element"), [("radv:navi31", "f16"), ("radv:gfx1201", "bf16")])
def test_scores_stay_in_registers_without_spills(command, gpu, element, tmp_path, monkeypatch):
    monkeypatch.setenv("radv_cooperative_matrix2_nv", "true")
    compile_on(command, gpu, stablehlo(f"attention_{element}"), tmp_path)
    (plan,) = tmp_path.glob("*/plan.txt")
    assert "transposed scores in registers" in plan.read_text()
    run("spirv-val", "--target-env", "vulkan1.3", plan.with_name("kernel-0.spv"))
    assert not sweep.spills(gpu, plan.with_name("kernel-0.txt").read_text(errors="replace"))


def test_the_sweep_reports_a_failed_compile(command):
    assert "expected a type" in sweep.fault(command, "anv:dg2", "func.func @main(")


def test_the_sweep_reports_a_warning(command, monkeypatch):
    monkeypatch.setenv("VKPJRT_MISSPELLED", "1")
    assert "VKPJRT_MISSPELLED" in sweep.fault(command, "anv:dg2", stablehlo("tiny_add"))


def test_the_sweep_reports_a_spill(command, monkeypatch):
    """Intel's compiler can be told to spill every register."""
    source = stablehlo("tiny_add")
    assert sweep.fault(command, "anv:dg2", source) is None
    monkeypatch.setenv("INTEL_DEBUG", "spill_fs")
    assert "1 of 1 kernels spill" in sweep.fault(command, "anv:dg2", source)


@pytest.mark.slow
def test_profiles_are_what_the_drivers_report(command):
    driver("mesa22", "mesa26", "swiftshader")
    run(sys.executable, ROOT / "scripts/store_profiles.py", "--check", command)


@pytest.mark.slow
def test_malis_profile_is_what_its_driver_reports(arm_command):
    run(sys.executable, ROOT / "scripts/store_profiles.py", "--check", arm_command, "mali-g610")


def dump_on_radv(directory, chip):
    settings = {"RADV_FORCE_FAMILY": chip, "MESA_SHADER_CACHE_DISABLE": "true", "VK_INSTANCE_LAYERS": None}
    dump_workloads(list(WORKLOADS), directory, **settings, **driver("radv"))


def statistic(report, name):
    return float(re.search(rf"^{name}: (\S+)", report, re.MULTILINE)[1])


def innermost_loops(report):
    """The instructions between each backward branch and its label, where no other such branch lies."""
    lines = report[report.rindex("\nBB0:") :].splitlines()
    labels = {line.rstrip(":"): number for number, line in enumerate(lines) if re.fullmatch(r"BB\d+:", line)}
    branches = [(number, re.search(r"s_c?branch\w* (BB\d+)", line)) for number, line in enumerate(lines)]
    loops = [(labels[match[1]], end) for end, match in branches if match and labels[match[1]] < end]
    inner = [(start, end) for start, end in loops if not any(start < other < end for other, _ in loops)]
    return [
        [line.split()[0] for line in lines[start : end + 1] if line.startswith("\t")] for start, end in inner
    ]


def assert_no_spills(directory):
    reports = list(directory.glob("*/kernel-*.txt"))
    assert len(reports) > 50
    for report in reports:
        spills = [
            statistic(report.read_text(), name) for name in ("Spilled VGPRs", "Spilled SGPRs", "Scratch size")
        ]
        assert spills == [0, 0, 0], report


def test_navi21(tmp_path):
    dump_on_radv(tmp_path, "navi21")
    assert_no_spills(tmp_path)
    for workload, loop_count in [("matmul", 1), ("conv3x3", 1), ("attention", 2)]:
        (report,) = (path.read_text() for path in tmp_path.glob(f"jit_{workload}-*/kernel-0.txt"))
        assert statistic(report, "LDS size") > 0
        assert statistic(report, "Subgroups per SIMD") >= 8, workload
        # Attention ends with two more, which only a query that sees no key enters.
        loops = innermost_loops(report)
        assert len(loops) == (4 if workload == "attention" else 1)
        assert {"global_load_dwordx4", "ds_read_b128"} <= set(loops[0])
        for loop in loops[:loop_count]:
            fused = sum(instruction.startswith(("v_fma_f32", "v_fmac_f32")) for instruction in loop)
            print(
                workload, statistic(report, "Subgroups per SIMD"), f"subgroups, {fused} FMAs of {len(loop)}"
            )
            assert fused >= 0.6 * len(loop), workload


def test_gfx1100(tmp_path):
    dump_on_radv(tmp_path, "gfx1100")
    assert_no_spills(tmp_path)
