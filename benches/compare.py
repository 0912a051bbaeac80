#!/usr/bin/env python3
"""Time each workload on the plugin and on its peers in one run, and check every result.

    python compare.py [--engines vulkan,iree,ncnn,xla,llama.cpp] [--json FILE] [WORKLOAD ...]

`vulkan` is JAX's platform of that name, so the plugin must be installed in this Python.
`iree` and `ncnn` use the same Vulkan driver (select one with VK_ICD_FILENAMES); `xla` is JAX's CPU
back end, which also gives the right answers; `cuda` is JAX's own GPU back end, where there is one.
`iree` tries three target profiles, which is slow; `iree:adreno` tries one. Each measurement is a
process of its own, with every disk cache empty. `first` is from the program to its first result;
`run` is the fastest later call. The workload `tokens` is token_rates.py's real model, and the only
one that `llama.cpp` runs.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import report
import token_rates

# A prepared engine: `run()` executes and waits, `fetch(result)` gives the outputs as NumPy arrays.
Prepared = tuple[Callable[[], Any], Callable[[Any], list[np.ndarray]]]
TOLERANCE = 2e-4  # of the largest expected magnitude
EXACT = ("sort", "sort_4m", "tiny_add")
SUITES = ("workloads", "language_workloads")
TOKENS = "tokens"
IREE_TARGETS = ("vp_android_baseline_2022", "valhall4", "adreno")


def prepare_jax(platform: str, function: Any, arguments: Any) -> Callable[[], Prepared]:
    import jax

    placed = jax.block_until_ready(jax.device_put(arguments, jax.devices(platform)[0]))
    lowered = jax.jit(function).lower(*placed)

    def compile_it() -> Prepared:
        compiled = lowered.compile()
        return (
            lambda: jax.block_until_ready(compiled(*placed)),
            lambda result: [np.asarray(leaf) for leaf in jax.tree.leaves(result)],
        )

    return compile_it


def prepare_iree(target: str, function: Any, arguments: Any) -> Callable[[], Prepared]:
    import iree.compiler
    import iree.runtime as rt
    import jax

    text = jax.jit(function, keep_unused=True).lower(*arguments).as_text()
    config = rt.Config("vulkan")
    device = config.device
    placed = [rt.asdevicearray(device, np.asarray(a)) for a in jax.tree.leaves(arguments)]

    def to_host(array: Any) -> np.ndarray:
        # DeviceArray.to_host fails on drivers that need page-aligned host imports.
        source = array._buffer_view.get_buffer()
        staging = device.allocator.allocate_buffer(
            memory_type=int(rt.MemoryType.HOST_LOCAL | rt.MemoryType.DEVICE_VISIBLE),
            allowed_usage=int(rt.BufferUsage.TRANSFER_TARGET | rt.BufferUsage.MAPPING_SCOPED),
            allocation_size=source.byte_length(),
        )
        done = device.create_semaphore(0)
        device.queue_copy(source, staging, [(done, 0)], [(done, 1)])
        rt.HalFence.create_at(done, 1).wait()
        return np.array(staging.map().asarray(list(array.shape), array.dtype))

    def compile_it() -> Prepared:
        flags = ["--iree-hal-target-device=vulkan", f"--iree-vulkan-target={target}"]
        binary = iree.compiler.compile_str(text, input_type="stablehlo", extra_args=flags)
        context = rt.SystemContext(config=config)
        module = rt.VmModule.copy_buffer(context.instance, binary)
        context.add_vm_module(module)
        main = context.modules[module.name]["main"]
        return (
            lambda: main(*placed),
            lambda result: [to_host(a) for a in (result if type(result) is tuple else [result])],
        )

    return compile_it


def prepare_ncnn(name: str, arguments: Any) -> Callable[[], Prepared]:
    import ncnn_peer

    if not hasattr(ncnn_peer, name):
        raise SystemExit("not written for ncnn")
    return lambda: (getattr(ncnn_peer, name)(*arguments), lambda result: [result])


def measure(engine: str, suite: str, name: str) -> dict[str, float]:
    import jax

    module = import_module(suite)
    function, arguments = module.WORKLOADS[name](np.random.default_rng(0))
    tolerance = 0 if name in EXACT else getattr(module, "TOLERANCES", {}).get(name, TOLERANCE)
    if engine.startswith("iree:"):
        compile_it = prepare_iree(engine.removeprefix("iree:"), function, arguments)
    elif engine == "ncnn":
        compile_it = prepare_ncnn(name, arguments)
    else:
        compile_it = prepare_jax("cpu" if engine == "xla" else engine, function, arguments)

    started = time.perf_counter()
    run, fetch = compile_it()
    result = run()
    first = time.perf_counter() - started

    times: list[float] = []
    while len(times) < 2 or (sum(times) < 1.0 and len(times) < 2000):
        started = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - started)

    expected = jax.tree.leaves(jax.jit(function)(*jax.device_put(arguments, jax.devices("cpu")[0])))
    for got, want in zip(fetch(result), map(np.asarray, expected), strict=True):
        error = np.abs(got.reshape(want.shape) - want).max()
        if not error <= tolerance * np.abs(want).max():
            raise SystemExit(f"wrong result: off by {error:.3g}")
    return {"first": first, "run": min(times)}


def measure_apart(engine: str, suite: str, name: str, timeout: float) -> dict[str, Any]:
    """One engine's figures or its failure. IREE gets the fastest of its target profiles."""
    if engine == "iree":
        tries = [measure_apart(f"iree:{t}", suite, name, timeout) for t in IREE_TARGETS]
        return min(tries, key=lambda row: row.get("run", float("inf")))
    platforms = f"cpu,{engine}" if engine in ("vulkan", "cuda") else "cpu"
    environment = os.environ | {"JAX_PLATFORMS": platforms, "MESA_SHADER_CACHE_DISABLE": "true"}
    if engine == "cuda":
        environment["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"  # f32, as the others compute
    command = [sys.executable, __file__, "--measure", engine, "--suite", suite, name]
    try:
        with tempfile.TemporaryDirectory() as environment["VKPJRT_CACHE_DIR"]:
            done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        return {"failure": f"no result in {timeout:.0f} s"}
    if done.returncode:
        return {"failure": report.cause(done)}
    return dict(json.loads(done.stdout.splitlines()[-1]), engine=engine)


def report_ratios(results: dict[str, dict[str, Any]], peer: str) -> None:
    both = [r for r in results.values() if "run" in r["vulkan"] and "run" in r[peer]]
    for figure in ("run", "first") if both else ():
        ratios = [r[peer][figure] / r["vulkan"][figure] for r in both]
        print(
            f"{peer}/vulkan {figure}: geometric mean {statistics.geometric_mean(ratios):.2f}, "
            f"worst {min(ratios):.2f}, over {len(ratios)} workloads"
        )


def time_workloads(suites: dict[str, str], engines: list[str], timeout: float) -> report.Results:
    """`suites` gives each workload's module."""
    results: report.Results = {}
    for name, suite in suites.items():
        for engine in engines:
            row = results.setdefault(name, {})[engine] = measure_apart(engine, suite, name, timeout)
            text = row.get("failure") or "run {:10.3f} ms  first {:7.3f} s".format(
                row["run"] * 1e3, row["first"]
            )
            print(f"{name:18} {row.get('engine', engine):30} {text}", flush=True)
    for peer in engines:
        if peer != "vulkan" and "vulkan" in engines:
            report_ratios(results, peer)
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="WORKLOAD")
    parser.add_argument("--engines", default=f"vulkan,iree,ncnn,xla,{token_rates.PEER}")
    parser.add_argument("--suite", help=f"module that defines WORKLOADS (default: {' and '.join(SUITES)})")
    parser.add_argument("--timeout", type=float, default=120, help="seconds per measurement")
    parser.add_argument("--json", help="also write the figures to this file")
    parser.add_argument("--report", type=Path, help="also write a table and a chart in this folder")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    token_rates.add_options(parser)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(options.measure, options.suite, options.names[0])))
        return 0

    modules = [options.suite] if options.suite else SUITES
    suites = {name: suite for suite in modules for name in import_module(suite).WORKLOADS}
    known = [*suites] if options.suite else [*suites, TOKENS]
    names, engines = options.names or known, options.engines.split(",")
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no workload {unknown[0]}: choose from {', '.join(known)}")
    results = time_workloads(
        {name: suites[name] for name in names if name in suites},
        [engine for engine in engines if engine != token_rates.PEER],
        options.timeout,
    )
    rates, skipped = token_rates.compare(engines, options, options.timeout) if TOKENS in names else ({}, [])
    summary = token_rates.summary(rates, skipped)
    print(summary, end="")

    if options.json:
        with open(options.json, "w") as file:
            json.dump(results | {f"{TOKENS}, {name}": row for name, row in rates.items()}, file, indent=1)
    if options.report:
        options.report.mkdir(parents=True, exist_ok=True)
        if results:
            report.write(results, options.report)
        if summary:
            (options.report / "tokens.md").write_text(summary)
    return report.plugin_failed(results | rates)


if __name__ == "__main__":
    sys.exit(main())
