"""What a real GPU compiler makes of the GPU family's kernels, on RADV's null device."""

import re

from helpers import driver
from test_workloads import WORKLOADS, dump_workloads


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
        loops = innermost_loops(report)
        assert len(loops) == loop_count
        assert {"global_load_dwordx4", "ds_read_b128"} <= set(loops[0])
        for loop in loops:
            fused = sum(instruction.startswith(("v_fma_f32", "v_fmac_f32")) for instruction in loop)
            print(
                workload, statistic(report, "Subgroups per SIMD"), f"subgroups, {fused} FMAs of {len(loop)}"
            )
            assert fused >= 0.6 * len(loop), workload


def test_gfx1100(tmp_path):
    dump_on_radv(tmp_path, "gfx1100")
    assert_no_spills(tmp_path)
