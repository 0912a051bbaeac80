"""Generates text with GPT-2 on a Vulkan device."""

import argparse
import sys
import time
from collections.abc import Iterator

import jax
import numpy as np

from model import Checkpoint, load


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The history of the graphics card begins with")
    parser.add_argument(
        "--model", default="distilbert/distilgpt2", help="a name on the model hub, or a folder"
    )
    parser.add_argument("--tokens", type=int, default=40, help="how many to generate")
    parser.add_argument(
        "--check", action="store_true", help="compare the tokens with those of JAX's CPU back end"
    )
    arguments = parser.parse_args()

    try:
        device = jax.devices("vulkan")[0]
    except RuntimeError as error:
        sys.exit(str(error))
    progress(f"Loading {arguments.model}")
    checkpoint = load(arguments.model)
    prompt = list(checkpoint.tokenizer.encode(arguments.prompt).ids)
    limit = checkpoint.model.max_positions
    if not prompt or not 2 <= arguments.tokens <= limit - len(prompt):
        parser.error(f"give a prompt and ask for at least 2 tokens, with at most {limit} tokens in all")

    progress("Compiling")
    tokens, times = [], []
    for token in generate(checkpoint, device, prompt, arguments.tokens):
        tokens.append(token)
        times.append(time.perf_counter())
        progress(
            f"Token {len(tokens)} of {arguments.tokens}", end="\r" if len(tokens) < arguments.tokens else "\n"
        )

    print(f"Device: {device.device_kind}, {device.driver}")
    print(f"\n{checkpoint.tokenizer.decode(prompt + tokens)}\n")
    # The median leaves out the second token's wait for its program to compile.
    print(f"{1 / np.median(np.diff(times)):.1f} tokens per second")

    if arguments.check:
        expected = list(generate(checkpoint, jax.devices("cpu")[0], prompt, arguments.tokens))
        if tokens != expected:
            sys.exit(f"The tokens differ from the CPU's:\n{tokens}\n{expected}")
        print(f"The CPU back end gives the same tokens: {' '.join(map(str, tokens))}")


def generate(checkpoint: Checkpoint, device: jax.Device, prompt: list[int], count: int) -> Iterator[int]:
    """Yields the likeliest tokens: one program reads the whole prompt, and another each new token."""
    step = jax.jit(checkpoint.model.step, donate_argnames="cache")
    with jax.default_device(device):
        cache = checkpoint.model.empty_cache(len(prompt) + count)
    weights, cache, tokens = jax.device_put((checkpoint.weights, cache, np.array(prompt, np.int32)), device)
    start = 0
    for _ in range(count):
        following, cache = step(weights, cache, tokens, np.int32(start))
        start, tokens = start + len(tokens), following
        yield following.item()


def progress(message: str, end: str = "\n") -> None:
    if end == "\n" or sys.stderr.isatty():
        print(message, end=end, file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
