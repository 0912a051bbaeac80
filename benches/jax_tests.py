#!/usr/bin/env python3
"""Run files of JAX's own tests, and count how many pass of those that its CPU back end passes.

The files are in tests/ of JAX's repository, at the tag of the installed JAX.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

PLATFORMS = {"cpu": "cpu", "vulkan": "vulkan,cpu"}


def pytest_configure() -> None:
    """This file is also a plugin of the pytest that it starts, which gives both platforms the same tests."""
    from jax._src import test_util

    # The suites would ask for eight CPU devices, and skip many tests on a platform that they do not name.
    vars(test_util).update(request_cpu_devices=lambda count: None, _get_device_tags=lambda: {"cpu"})


def outcomes(suite: Path, platform: str, devices: int, reports: Path) -> dict[str, str]:
    """For each test, why it did not pass, or nothing. A report that is there already is used again."""
    report = reports / f"{suite.stem}.{platform}.xml"
    if not report.exists():
        variables = {"JAX_PLATFORMS": PLATFORMS[platform], "JAX_NUM_CPU_DEVICES": str(devices)}
        variables["VKPJRT_DEVICES"] = os.environ.get("VKPJRT_DEVICES", ",".join(["0"] * devices))
        variables["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parent), *sys.path])
        # In a worker, a crash costs one test.
        options = ["-q", "--tb=short", "-n1", "--max-worker-restart=100", f"--junitxml={report}"]
        command = [sys.executable, "-m", "pytest", f"-p{Path(__file__).stem}", *options, suite.name]
        with report.with_suffix(".log").open("w") as log:
            subprocess.run(command, cwd=suite.parent, env=os.environ | variables, stdout=log, check=False)
    return {
        f"{case.get('classname')}.{case.get('name')}": " ".join(
            f"{part.tag}: {part.get('message')}" for part in case if part.get("message") is not None
        )
        for case in ElementTree.parse(report).iter("testcase")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", type=Path, nargs="+", metavar="FILE")
    parser.add_argument("--devices", type=int, default=1, help="how many each platform has")
    parser.add_argument("--reports", type=Path, required=True, help="a folder for pytest's reports")
    given = parser.parse_args()
    for suite in given.suites:
        if not suite.is_file():
            parser.error(f"{suite} is not a file")
    given.reports.mkdir(parents=True, exist_ok=True)
    for suite in given.suites:
        ours, theirs = (
            outcomes(suite, it, given.devices, given.reports.resolve()) for it in ("vulkan", "cpu")
        )
        wanted = [name for name, fault in theirs.items() if not fault]
        missed = {name: fault for name in wanted if (fault := ours.get(name, "not run"))}
        for name, fault in missed.items():
            print(f"  {name}: {' '.join(fault.split())[:200]}")
        print(f"{suite.stem}: {len(wanted) - len(missed)} of {len(wanted)}", flush=True)


if __name__ == "__main__":
    main()
