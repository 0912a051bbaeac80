"""`vkpjrt check` passes sound drivers, and catches the faults that are planted in one."""

import json
import re

import pytest

import command_line
from helpers import ROOT, driver, run

#: What tells each template's label.
TEMPLATES = [
    *("map x", "map columns", "transpose", "update", "scan", "sort", "merge,", "fft", "reduce"),
    *("scatter x", "scatter by columns", "scatter by segments", "scatter merged"),
    *("gemv", "gemm shared-tile", "gemm cooperative", "gemm subgroup-tile", "repack", r"sum \d+ parts"),
    *(f"flash-attention {tiling}" for tiling in ("shared-tile", "cooperative", "subgroup-tile")),
    r"merge \d+ parts of attention",
    *(
        f"{routine} in"
        for routine in ("cholesky", "lu", "qr", "pivoted-qr", "solve", "tridiagonal", "jacobi", "secular")
    ),
    "persistent",
    "bundle",
]


@pytest.fixture
def check(tmp_path):
    def check(*arguments, status=0, **variables):
        command = command_line.PROGRAM
        done = run(command, "check", "--json", *arguments, cwd=tmp_path, status=status, **variables)
        summary = json.loads(done.stdout)
        if "error" in summary:
            return summary
        whole = json.loads((tmp_path / summary.pop("report")).read_text())
        assert summary.items() <= whole.items()
        return whole

    return check


@pytest.fixture(scope="module")
def faulty_loader(tmp_path_factory):
    folder, real = (
        tmp_path_factory.mktemp("loader"),
        run("cc", "-print-file-name=libvulkan.so.1").stdout.strip(),
    )
    flags = ("-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", f'-DREAL_LOADER="{real}"', "-ldl")
    run("cc", ROOT / "c_tests/faulty_loader.c", *flags, "-o", folder / "libvulkan.so.1")
    return {
        "LD_LIBRARY_PATH": folder,
        "VK_INSTANCE_LAYERS": None,
        "VKPJRT_SCHEDULE": "gpu",
        **driver("mesa26"),
    }


def test_the_report_has_the_profile_and_the_kernels_and_no_path(check, tmp_path):
    report = check("--only=type i4", "--only=maths log f32", "--no-speed", "--set=staging=true")
    assert (report["passed"], report["failures"]) == (2, [])
    assert list(report["kernels"]) == ["type i4", "maths log f32"] and all(report["kernels"].values())
    assert report["profile"]["capabilities"]["subgroup_sizes"] and report["settings"] == ["staging=true"]
    assert str(ROOT) not in json.dumps(report) and str(tmp_path) not in json.dumps(report)


def test_bad_arguments(check):
    assert "no check has" in check("--only=nothing", status=4)["error"]["message"]
    assert "there is no folder" in check("--output=absent/report.json", status=4)["error"]["message"]


@pytest.mark.parametrize(
    ("fault", "name", "symptom", "advice"),
    [
        ("matrices add nothing", "product odd f16", "elements are wrong", ["VKPJRT_MATRIX_UNITS=false"]),
        ("matrices crash", "product odd f16", "the process died", ["VKPJRT_MATRIX_UNITS=false"]),
        ("barriers are dropped", "product odd f32", "elements are wrong", ["VKPJRT_SCHEDULE=cpu"]),
        ("floor truncates", "maths floor f32", "elements are wrong", []),
        pytest.param(
            "matrices hang",
            "product odd f16",
            "no result in 20 s",
            ["VKPJRT_MATRIX_UNITS=false"],
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_planted_fault_is_caught_and_later_checks_still_run(
    fault, name, symptom, advice, check, faulty_loader
):
    arguments = (
        f"--only={name}",
        "--only=bundle",
        "--no-speed",
        *(["--timeout=20"] if "hang" in fault else []),
    )
    report = check(*arguments, status=1, FAULT=fault, **faulty_loader)
    (failure,) = report["failures"]
    assert (failure["check"], failure["avoided_by"], report["passed"]) == (name, advice, 1)
    assert symptom in failure["fault"] and not failure["intermittent"]


@pytest.mark.slow
def test_every_check_passes_and_together_they_reach_every_template(check):
    reports = [check(VKPJRT_PROFILE=profile, **driver("mesa26")) for profile in ("none", "h100", "adreno740")]
    labels = "\n".join(
        label for report in reports for kernels in report["kernels"].values() for label in kernels
    )
    assert [
        template for template in TEMPLATES if not re.search(rf"\b{template}", labels, re.IGNORECASE)
    ] == []
    assert all(len(report["speed"]) == 8 and min(report["speed"].values()) > 0 for report in reports)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mesa22", "swiftshader"])
def test_every_check_passes_on_other_drivers(name, check):
    report = check("--no-speed", "--timeout=600", **driver(name))
    assert report["passed"] + report["skipped_for_lack_of_f64"] > 170
    assert report["skipped_for_lack_of_f64"] in (range(1, 40) if name == "swiftshader" else [0])
