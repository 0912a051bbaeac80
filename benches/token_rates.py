#!/usr/bin/env python3
"""Measure a real model's tokens a second, in 16, 8 and 4 bits, on the plugin and on llama.cpp.

As llama-bench does, it reads a prompt of random tokens, generates from an empty cache, and leaves out a first
round that compiles. Ours runs the chat's own decoder. Each figure is the fastest repetition.
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import report

sys.path.append(str(Path(__file__).resolve().parent.parent / "examples/chat"))
from errors import ChatError
from options import DEFAULT_MODEL, POSITIVE

PEER = "llama.cpp"
ENGINES = ("vulkan", "cuda", PEER)
BITS = (16, 8, 4)
PROMPT = 64


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("tokens a second").add_argument
    add("--model", default=DEFAULT_MODEL, help="a name on the model hub, or a folder (default: %(default)s)")
    add("--llama-bench", type=program, metavar="PROGRAM", help="default: the one on PATH, if there is one")
    add("--gguf-folder", type=Path, help="keep llama.cpp's model files here, and reuse them")
    add("--tokens", type=POSITIVE, default=16, help="how many to generate (default: %(default)s)")
    add("--repetitions", type=POSITIVE, default=3, help="default: %(default)s")


def program(name: str) -> str:
    if found := shutil.which(name):
        return found
    raise argparse.ArgumentTypeError(f"there is no program {name}")


def measure(engine: str, bits: int, options: argparse.Namespace) -> dict[str, Any]:
    import jax

    from checkpoint import load_weights
    from configuration import describe
    from decoder import DEFAULT_POSITIONS, Decoder
    from files import ModelFiles
    from sampling import Sampler

    files, device, rng = ModelFiles(options.model), jax.devices(engine)[0], np.random.default_rng(0)
    model = describe(files.json("config.json"))
    weights = load_weights(files, model, jax.numpy.bfloat16, None if bits == 16 else bits, device)
    decoder = Decoder(model, weights, min(DEFAULT_POSITIONS, model.max_positions))
    if max(PROMPT, options.tokens) > decoder.positions:
        raise SystemExit(f"error: the cache holds only {decoder.positions} tokens")
    greedy = Sampler(rng, temperature=0, top_k=0, top_p=1)

    def seconds(prompt_length: int, count: int) -> float:
        prompt = rng.integers(0, model.vocabulary, prompt_length).tolist()
        decoder.cached.clear()
        started = time.perf_counter()
        list(islice(decoder.generate(prompt, greedy), count))
        return time.perf_counter() - started

    def fastest(prompt_length: int, count: int) -> float:
        seconds(prompt_length, 1)
        return min(seconds(prompt_length, count) for _ in range(options.repetitions))

    return {
        "prompt": PROMPT / fastest(PROMPT, 1),
        "generation": options.tokens / fastest(1, options.tokens),
        "device": device.device_kind,
    }


def measure_apart(engine: str, bits: int, options: argparse.Namespace, timeout: float) -> dict[str, Any]:
    command = [sys.executable, __file__, "--measure", engine, str(bits)]
    command += [f"--{name}={getattr(options, name)}" for name in ("model", "tokens", "repetitions")]
    environment = os.environ | {"JAX_PLATFORMS": engine}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=timeout)
    if done.returncode:
        return {"failure": report.cause(done)}
    return dict(json.loads(done.stdout.splitlines()[-1]))


def measure_peer(llama_bench: str, bits: int, options: argparse.Namespace, timeout: float) -> dict[str, Any]:
    try:
        import llama_cpp_peer as peer
    except ImportError as error:
        return {"failure": f"Python has no {error.name}"}
    with tempfile.TemporaryDirectory() as temporary:
        name = options.model.strip("/").replace("/", "--")
        path = Path(options.gguf_folder or temporary, f"{name}-{peer.FORMATS[bits].name}.gguf")
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            peer.write_gguf(options.model, bits, path)
        return peer.measure(llama_bench, path, PROMPT, options.tokens, options.repetitions, timeout)


def unavailable(model: str) -> str | None:
    """Why the model cannot be had. It is downloaded here, so that no measurement waits for that."""
    try:
        from checkpoint import shards
        from configuration import describe
        from files import ModelFiles

        files = ModelFiles(model)
        describe(files.json("config.json"))
        for shard in shards(files):
            files.path(shard)
    except ImportError as error:
        return f"Python has no {error.name}"
    except ChatError as error:
        return str(error)
    return None


def compare(
    engines: list[str], options: argparse.Namespace, timeout: float, deadline: float = math.inf
) -> tuple[report.Results, list[str]]:
    """The figures, and what was skipped. The engines take turns, so that they meet the same noise."""
    if reason := unavailable(options.model):
        return {}, [f"Tokens a second are skipped: {reason}."]
    engines, skipped = [engine for engine in ENGINES if engine in engines], []
    llama_bench = options.llama_bench or shutil.which("llama-bench") or ""
    if PEER in engines and not llama_bench:
        engines.remove(PEER)
        skipped.append(f"{PEER} is skipped: llama-bench is not on PATH, and --llama-bench names none.")
    results: report.Results = {}
    for bits in BITS if engines else ():
        seconds = min(timeout, (deadline - time.monotonic()) / len(engines))
        if seconds < min(timeout, 10):
            skipped.append(f"{bits} bits are skipped, for lack of time.")
            continue
        row = results[f"{bits} bits"] = {}
        for engine in engines:
            print(f"timing {options.model} in {bits} bits on {engine}", flush=True)
            try:
                if engine == PEER:
                    row[engine] = measure_peer(llama_bench, bits, options, seconds)
                else:
                    row[engine] = measure_apart(engine, bits, options, seconds)
            except subprocess.TimeoutExpired:
                row[engine] = {"failure": f"no result in {seconds:.0f} s"}
            except ChatError as error:
                row[engine] = {"failure": str(error)}
    return results, skipped


def summary(results: report.Results, skipped: list[str]) -> str:
    """In Markdown: the table, then the devices, the failures and what was skipped."""
    cells = [(name, engine, cell) for name, row in results.items() for engine, cell in row.items()]
    notes = [
        f"{name} failed on {engine}: {cell['failure']}"
        if "failure" in cell
        else f"{engine}: {cell['device']}"
        for name, engine, cell in cells
    ]
    table = f"{report.rate_table(results, PROMPT)}\n" if results else ""
    return table + "".join(f"- {note}\n" for note in dict.fromkeys(notes + skipped))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engines", default=f"vulkan,{PEER}", help=f"some of {','.join(ENGINES)}")
    parser.add_argument("--timeout", type=float, default=300, help="seconds per measurement")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    add_options(parser)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(options.measure[0], int(options.measure[1]), options)))
        return 0
    engines = options.engines.split(",")
    if unknown := set(engines) - set(ENGINES):
        parser.error(f"the engines are {', '.join(ENGINES)}, not {', '.join(sorted(unknown))}")
    results, skipped = compare(engines, options, options.timeout)
    print(summary(results, skipped), end="")
    return not results or report.plugin_failed(results)


if __name__ == "__main__":
    sys.exit(main())
