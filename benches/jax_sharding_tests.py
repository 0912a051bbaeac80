#!/usr/bin/env python3
"""Run JAX's own tests of sharding on four of our devices, beside four of its CPU back end's.

FOLDER holds shard_map_test.py, pmap_test.py and pjit_test.py, from JAX's repository at the tag of the
installed JAX.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

SUITES = ("shard_map_test", "pmap_test", "pjit_test")
PLATFORMS = {"cpu": "cpu", "vulkan": "vulkan,cpu"}


def pytest_configure() -> None:
    """This file is also a plugin of the pytest that it starts, which gives both platforms the same tests."""
    from jax._src import test_util

    # The suites would ask for eight CPU devices, and skip many tests on a platform that they do not name.
    vars(test_util).update(request_cpu_devices=lambda count: None, _get_device_tags=lambda: {"cpu"})


def outcomes(folder: Path, suite: str, platform: str, reports: Path) -> dict[str, str]:
    """For each test, why it did not pass, or nothing. A report that is there already is used again."""
    report = reports / f"{suite}.{platform}.xml"
    if not report.exists():
        variables = {"JAX_PLATFORMS": PLATFORMS[platform], "JAX_NUM_CPU_DEVICES": "4"}
        variables["VKPJRT_DEVICES"] = os.environ.get("VKPJRT_DEVICES", "0,0,0,0")
        variables["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parent), *sys.path])
        # In a worker, a crash costs one test.
        options = ["-q", "--tb=short", "-n1", "--max-worker-restart=100", f"--junitxml={report}"]
        command = [sys.executable, "-m", "pytest", f"-p{Path(__file__).stem}", *options, f"{suite}.py"]
        with report.with_suffix(".log").open("w") as log:
            subprocess.run(command, cwd=folder, env=os.environ | variables, stdout=log, check=False)
    return {
        f"{case.get('classname')}.{case.get('name')}": " ".join(
            f"{part.tag}: {part.get('message')}" for part in case if part.get("message") is not None
        )
        for case in ElementTree.parse(report).iter("testcase")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--reports", type=Path, required=True, help="a folder for pytest's reports")
    given = parser.parse_args()
    given.reports.mkdir(parents=True, exist_ok=True)
    for suite in SUITES:
        ours, theirs = (
            outcomes(given.folder, suite, it, given.reports.resolve()) for it in ("vulkan", "cpu")
        )
        wanted = [name for name, fault in theirs.items() if not fault]
        missed = {name: fault for name in wanted if (fault := ours.get(name, "not run"))}
        for name, fault in missed.items():
            print(f"  {name}: {' '.join(fault.split())[:200]}")
        print(f"{suite}: {len(wanted) - len(missed)} of {len(wanted)}", flush=True)


if __name__ == "__main__":
    main()
