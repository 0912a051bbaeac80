"""Compiles the benchmark's programs with Mesa's GPU drivers, and names those that fail or spill registers.

The drivers run over shims, so nothing is computed or timed. `make test-tools` unpacks them.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import language_workloads
import large_workloads
import variants
import workloads
from workloads import normal

ON_GPU = Path(__file__).resolve().parent.parent / "scripts/on-gpu.sh"
GPUS = [
    *("radv:navi21", "radv:navi31", "radv:gfx1201"),
    "nvk:172",
    *("anv:tgl", "anv:dg2", "anv:bmg"),
    "turnip:740",
    "honeykrisp:m1",
]
#: Its driver is built only for arm64, so it needs the command that scripts/build-for-arm.sh makes.
MALI = "panvk:a867"
#: The statistics in which each driver counts spills, and the memory that they go to.
SPILLS = {
    "anv": ["Spills", "Fills", "Scratch Memory Size"],
    "honeykrisp": ["Spills", "Fills", "Scratch"],
    "nvk": ["Spills to memory", "Fills from memory", "Spills to reg", "Fills from reg", "SLM size"],
    "panvk": ["Spills", "Fills"],
    "radv": ["Spilled VGPRs", "Spilled SGPRs", "Scratch size"],
    "turnip": ["STP Count", "LDP Count"],
}
WORKLOADS: dict[str, Any] = workloads.WORKLOADS | variants.WORKLOADS | large_workloads.WORKLOADS
WORKLOADS |= language_workloads.WORKLOADS
WORKLOADS |= {
    "cumsum": lambda rng: (jnp.cumsum, (normal(rng, 1 << 20),)),
    "top_k": lambda rng: (lambda x: jax.lax.top_k(x, 8), (normal(rng, 512, 20_000),)),
    "noise": lambda rng: (lambda seed: jax.random.normal(jax.random.key(seed), (1024, 1024)), (np.int32(7),)),
    "fft": lambda rng: (jnp.fft.rfft2, (normal(rng, 1024, 400),)),
    "cholesky": lambda rng: (jnp.linalg.cholesky, (normal(rng, 1024, 1024),)),
    "solve": lambda rng: (jnp.linalg.solve, (normal(rng, 512, 512), normal(rng, 512, 8))),
    "qr": lambda rng: (jnp.linalg.qr, (normal(rng, 1024, 256),)),
    "eigh": lambda rng: (jnp.linalg.eigh, (normal(rng, 256, 256),)),
}
NARROW_TYPES = {"f16": jnp.float16, "bf16": jnp.bfloat16}
#: Each program's workload, and the type that replaces its arguments' own, if one does.
PROGRAMS = {name: (name, None) for name in WORKLOADS} | {
    f"{name}_{suffix}": (name, dtype)
    for name in ("matmul", "matmul_odd", "matvec", "conv3x3", "attention", "softmax", "norm_gelu")
    for suffix, dtype in NARROW_TYPES.items()
}


def stablehlo(program: str) -> str:
    workload, dtype = PROGRAMS[program]
    function, arguments = WORKLOADS[workload](np.random.default_rng(0))
    types = jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, dtype or array.dtype), arguments)
    return str(jax.jit(function).trace(*types).lower(lowering_platforms=("vulkan",)).as_text())


def spills(gpu: str, report: str) -> dict[str, float]:
    """Those that are not zero. A driver that renames one raises KeyError, and so cannot pass unseen."""
    statistics = dict(re.findall(r"(?m)^(.+): (\S+)$", report.split("\n==")[0]))
    counts = {name: float(statistics[name]) for name in SPILLS[gpu.split(":")[0]]}
    return {name: count for name, count in counts.items() if count}


def fault(command: Path, gpu: str, source: str) -> str | None:
    settings = ["cache=false", "dump_dir=.", "profile=none", "schedule=auto", "log=warning"]
    words = [str(ON_GPU), gpu, str(command), "compile", "p.mlir", "-o", "p.blob"]
    words += [f"--set={setting}" for setting in settings]
    seconds = 1200 if gpu == MALI else 120  # Its driver runs in an emulator.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "p.mlir").write_text(source)
        try:
            done = subprocess.run(words, cwd=folder, capture_output=True, timeout=seconds)
        except subprocess.TimeoutExpired:
            return f"not compiled in {seconds} s"
        kernels = len(list(Path(folder).glob("*/kernel-*.spv")))
        reports = {it.stem: it.read_text(errors="replace") for it in Path(folder).glob("*/kernel-*.txt")}
    printed = done.stderr.decode(errors="replace")
    if done.returncode:
        return f"exit status {done.returncode}: {printed[-300:]}"
    # When the driver refuses a kernel and accepts a simpler one, a warning is the only sign.
    if warning := re.search(r"(?m)^vkpjrt: (.*)", printed):
        return f"warning: {warning[1]}"
    if not 0 < len(reports) == kernels:
        return f"the driver reported on {len(reports)} of {kernels} kernels"
    spilling = {kernel: found for kernel, report in reports.items() if (found := spills(gpu, report))}
    if not spilling:
        return None
    worst = max(spilling, key=lambda kernel: sum(spilling[kernel].values()))
    return f"{len(spilling)} of {kernels} kernels spill; {worst} most: {spilling[worst]}"


def sweep(command: Path, gpus: Iterable[str], sources: dict[str, str], jobs: int = 1) -> Iterator[str]:
    """A line for each fault."""
    cases = [(gpu, program) for gpu in gpus for program in sources]
    with ThreadPoolExecutor(jobs) as pool:
        faults = pool.map(lambda case: fault(command, case[0], sources[case[1]]), cases)
        for (gpu, program), found in zip(cases, faults, strict=True):
            if found:
                yield f"{gpu:14} {program:20} {found}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", type=Path, help="the vkpjrt command, such as target/debug/vkpjrt")
    parser.add_argument("--gpus", default=",".join(GPUS), help=f"default: %(default)s; for arm64: {MALI}")
    parser.add_argument("-k", default="", help="only the programs whose name matches this regular expression")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="default: one for each core")
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    gpus = options.gpus.split(",")
    sources = {program: stablehlo(program) for program in PROGRAMS if re.search(options.k, program)}
    if not sources:
        parser.error(f"-k matches none of {', '.join(PROGRAMS)}")
    faults = 0
    for line in sweep(options.command.resolve(), gpus, sources, options.jobs):
        print(line, flush=True)
        faults += 1
    print(f"{faults} faults in {len(sources)} programs on {len(gpus)} GPUs")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
