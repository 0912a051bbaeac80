"""Writes the folder from which examples/cpp/gpt2.cpp generates text, with no Python."""

import argparse
from pathlib import Path

import jax
import numpy as np

from model import load


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("prompt", nargs="?", default="The history of the graphics card begins with")
    parser.add_argument(
        "--model", default="distilbert/distilgpt2", help="a name on the model hub, or a folder"
    )
    parser.add_argument("--positions", type=int, default=128, help="the most tokens, with the prompt")
    arguments = parser.parse_args()
    checkpoint = load(arguments.model)
    model, tokenizer, folder = checkpoint.model, checkpoint.tokenizer, arguments.folder

    # The program takes the weights, the cache, one token, and its position. Its debug info has their names.
    step = jax.jit(model.step, donate_argnames="cache", keep_unused=True)
    cache = jax.eval_shape(lambda: model.empty_cache(arguments.positions))
    traced = step.trace(checkpoint.weights, cache, np.zeros(1, np.int32), np.int32(0))

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "step.mlir").write_text(traced.lower(lowering_platforms=("vulkan",)).as_text(debug_info=True))
    (folder / "model.safetensors").unlink(missing_ok=True)
    (folder / "model.safetensors").symlink_to(checkpoint.weights_file.resolve())
    (folder / "prompt.txt").write_text(" ".join(map(str, tokenizer.encode(arguments.prompt).ids)))
    pieces = (tokenizer.decode([token]) for token in range(tokenizer.get_vocab_size()))
    (folder / "vocabulary.bin").write_bytes(b"\0".join(piece.replace("\0", "").encode() for piece in pieces))


if __name__ == "__main__":
    main()
