"""Chats with a Llama-style model on a Vulkan device. `make run` starts this."""

import contextlib
import io
import os
import select
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

from chat_format import ChatFormat
from checkpoint import load_weights
from configuration import describe
from conversation import Conversation
from decoder import DEFAULT_POSITIONS, Decoder
from errors import ChatError
from files import ModelFiles
from llama import Model
from options import TYPES, parse, with_defaults
from sampling import Sampler

DEFAULT_PROMPT = "What is a graphics card? Answer in two sentences."
GPT2 = Path(__file__).resolve().parent.parent / "gpt2/generate.py"


def main() -> int:
    given = parse()
    files = ModelFiles(given.model)
    config = files.json("config.json")
    if config.get("model_type", "gpt2") == "gpt2" and "n_layer" in config:
        return run_gpt2(given)
    options, model = with_defaults(given), describe(config)
    try:
        device = jax.devices("vulkan")[0]
    except RuntimeError as error:
        raise ChatError(error) from error
    print(f"Loading {options.model}", file=sys.stderr)
    conversation = begin(files, model, options, device)
    print(f"Device: {device.device_kind}, {device.driver}")
    if conversation.format.template is None:
        print("This model has no chat template, so it continues your text.", file=sys.stderr)

    if options.prompt is None and not options.check and take_turns(conversation):
        return 0
    prompt = DEFAULT_PROMPT if options.prompt is None else options.prompt
    print(f"\n> {prompt}")
    tokens = show_answer(conversation, prompt)
    if options.check:
        on_cpu = begin(files, model, options, jax.devices("cpu")[0])
        expected = [token for token, _ in on_cpu.answer(prompt)]
        if tokens != expected:
            raise ChatError(f"the tokens differ from the CPU's:\n{tokens}\n{expected}")
        print(f"The CPU back end gives the same tokens: {' '.join(map(str, tokens))}")
    return 0


def run_gpt2(given: Namespace) -> int:
    shared = ("prompt", "model", "tokens", "check")
    for name, value in vars(given).items():
        if value is not None and name not in shared:
            flag = "--temperature or --greedy" if name == "temperature" else f"--{name.replace('_', '-')}"
            raise ChatError(f"{given.model} is a GPT-2 model, which runs greedily in f32 and takes no {flag}")
    return subprocess.run([sys.executable, GPT2, *sys.argv[1:]]).returncode


def begin(files: ModelFiles, model: Model, options: Namespace, device: jax.Device) -> Conversation:
    positions = options.positions or min(DEFAULT_POSITIONS, model.max_positions)
    if positions > model.max_positions:
        raise ChatError(f"--positions is {positions}, but the model has at most {model.max_positions}")
    chat_format = ChatFormat(files)
    decoder = Decoder(
        model, load_weights(files, model, TYPES[options.dtype], options.bits, device), positions
    )
    sampler = Sampler(np.random.default_rng(options.seed), options.temperature, options.top_k, options.top_p)
    return Conversation(chat_format, decoder, sampler, options.tokens, options.system)


def take_turns(conversation: Conversation) -> bool:
    """Answers each line of input, and says whether there was any."""
    if sys.stdin is None:
        return False
    terminal, asked = sys.stdin.isatty(), False
    for line in typed_lines() if terminal else piped_lines():
        if not line.strip():
            continue
        asked = True
        try:
            show_answer(conversation, line)
        except ChatError as error:
            if not terminal:
                raise
            print(f"error: {error}", file=sys.stderr)
    return asked


def typed_lines() -> Iterator[str]:
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401 (gives `input` line editing and history)
    print("Type a message. Ctrl-D ends the chat.")
    try:
        while True:
            yield input("\n> ")
    except EOFError:
        print()


def piped_lines() -> Iterator[str]:
    # A script that starts us may leave a pipe open and never write to it. Windows selects only on sockets.
    if os.name == "posix" and not select.select([sys.stdin], [], [], 2)[0]:
        return
    try:
        for line in io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig"):
            if line := line.strip():
                print(f"\n> {line}")
                yield line
    except UnicodeDecodeError as error:
        raise ChatError(f"the input is not UTF-8: {error}") from error


def show_answer(conversation: Conversation, question: str) -> list[int]:
    tokens, times = [], []
    print(flush=True)
    for token, text in conversation.answer(question):
        print(text, end="", flush=True)
        tokens.append(token)
        times.append(time.perf_counter())
    notes = [] if tokens[-1] in conversation.format.stop_tokens else [f"stopped at token {len(tokens)}"]
    if len(tokens) > 1:
        # The median leaves out the second token's wait for its program to compile.
        notes.append(f"{1 / np.median(np.diff(times)):.1f} tokens per second")
    print(f"\n\n({', '.join(notes)})" if notes else "", flush=True)
    return tokens


if __name__ == "__main__":
    try:
        sys.exit(main())
    except ChatError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print()
        sys.exit(130)
