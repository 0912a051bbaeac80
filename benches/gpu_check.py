#!/usr/bin/env python3
"""Check the plugin on this machine's GPU within eight minutes, and write one report.

It runs a sample of JAX's primitive harnesses, a real language model and then the benchmark, beside JAX's
CUDA back end and llama.cpp where those are installed. What does not fit the time is listed as not run.
"""

import argparse
import importlib.util
import os
import signal
import subprocess
import sys
import tarfile
import time
from importlib import import_module
from pathlib import Path

import compare
import report
import token_rates
import vkpjrt

HERE = Path(__file__).parent
DESCRIBE = "import jax; d = jax.devices('{}')[0]; print('JAX', jax.__version__, 'on', d.device_kind)"
LAUNCHER = """#!/bin/sh
here=$(dirname "$(readlink -f "$0")")
export VKPJRT_LIBRARY="$here/libvkpjrt.so" PYTHONPATH="$here/python"
exec "${PYTHON:-python3}" "$here/benches/gpu_check.py" "$@"
"""


def run(seconds: float, *arguments: str) -> tuple[bool, str]:
    """Whether Python succeeded with these arguments in time, and what it wrote."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [sys.executable, *arguments], stdout=pipe, stderr=subprocess.STDOUT, text=True, start_new_session=True
    ) as child:
        try:
            output = child.communicate(timeout=seconds)[0]
        except subprocess.TimeoutExpired:
            os.killpg(child.pid, signal.SIGKILL)
            output = f"{child.communicate()[0]}\nstopped after {seconds:.0f} s"
    return child.returncode == 0, output.strip()


def benchmark(engines: list[str], deadline: float) -> tuple[report.Results, list[str]]:
    """The figures, and the workloads that there was no time for."""
    results: report.Results = {}
    left_out = []
    for suite in (*compare.SUITES, "large_workloads"):
        for name in import_module(suite).WORKLOADS:
            seconds = min(60, (deadline - time.monotonic()) / len(engines))
            if seconds < 10:
                left_out.append(name)
                continue
            print(f"timing {name}", flush=True)
            results[name] = {
                engine: compare.measure_apart(engine, suite, name, seconds) for engine in engines
            }
    return results, left_out


def check(options: argparse.Namespace) -> bool:
    minutes, path = options.minutes, options.report
    os.environ["JAX_PLATFORMS"] = "cpu"
    deadline = time.monotonic() + 60 * minutes
    devices = {
        p: run(30, "-c", f"import os; os.environ['JAX_PLATFORMS'] = '{p}'; {DESCRIBE.format(p)}")
        for p in ("vulkan", "cuda")
    }
    if not devices["vulkan"][0]:
        sys.exit(devices["vulkan"][1])
    engines = [engine for engine, (found, _) in devices.items() if found]
    print("running the conformance sample", flush=True)
    jobs = str(min(8, os.cpu_count() or 1))
    conforms, log = run(20 * minutes, str(HERE / "harnesses.py"), "--each-group", "2", "--jobs", jobs)
    halfway = (time.monotonic() + deadline) / 2
    rates, skipped = token_rates.compare([*engines, token_rates.PEER], options, 90, halfway)
    results, left_out = benchmark(engines, deadline)

    failures = [
        (name, engine, cell["failure"])
        for name, row in results.items()
        for engine, cell in row.items()
        if "failure" in cell
    ]
    sections = [
        "# vkpjrt GPU check",
        "\n".join(f"- {engine}: {devices[engine][1].splitlines()[-1]}" for engine in engines),
        f"## Conformance sample\n\n```\n{log}\n```",
        f"## {options.model}\n\n{token_rates.summary(rates, skipped).strip()}",
        f"## Benchmark\n\n{report.table(results)}",
        *(f"- {name} failed on {engine}: {failure}" for name, engine, failure in failures),
        *([f"Not run, for lack of time: {', '.join(left_out)}."] if left_out else []),
    ]
    path.write_text("\n\n".join(sections) + "\n")
    print(f"wrote {path}")
    return conforms and not report.plugin_failed(results | rates)


def pack(path: Path) -> None:
    """The machine that unpacks it needs only a Vulkan driver, and Python with JAX."""
    launcher = path.with_name(f".{path.name}.run")
    launcher.write_text(LAUNCHER)
    launcher.chmod(0o755)
    members = {"run": launcher, "libvkpjrt.so": Path(vkpjrt.library_path()), "benches": HERE}
    members["examples/chat"] = HERE.resolve().parent / "examples/chat"
    for package in ("vkpjrt", "absl"):
        spec = importlib.util.find_spec(package)
        assert spec and spec.origin, f"{package} is not installed"
        members[f"python/{package}"] = Path(spec.origin).parent
    members["python/jax_plugins"] = members["python/vkpjrt"].with_name("jax_plugins")
    with tarfile.open(path, "w:gz", dereference=True) as bundle:
        for name, source in members.items():
            bundle.add(
                source, f"vkpjrt-gpu-check/{name}", filter=lambda m: None if "__pycache__" in m.name else m
            )
    launcher.unlink()
    print(f"wrote {path}, {path.stat().st_size / 1e6:.1f} MB; unpack it and start vkpjrt-gpu-check/run")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report", type=Path, default=Path("gpu-check.md"), help="the file to write")
    parser.add_argument("--minutes", type=float, default=7.5, help="the time that it may take")
    parser.add_argument(
        "--pack", type=Path, metavar="FILE.tar.gz", help="instead, write a bundle that needs no network"
    )
    token_rates.add_options(parser)
    options = parser.parse_args()
    if options.pack:
        pack(options.pack)
        return 0
    return 0 if check(options) else 1


if __name__ == "__main__":
    sys.exit(main())
