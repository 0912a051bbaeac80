"""Writes a model's prefill and decode, its weights and its tokenizer, for examples/cpp/chat.cpp."""

import argparse
import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from safetensors.numpy import save_file

from chat_format import ChatFormat
from checkpoint import tensors
from configuration import describe
from errors import ChatError
from files import ModelFiles
from llama import Cache, Model, Weights
from options import TYPES

#: Byte-level BPE spells each byte as one letter: a printable one as itself, and the others from 256 on.
PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
OTHERS = [byte for byte in range(256) if byte not in PRINTABLE]
BYTES = {chr(byte): byte for byte in PRINTABLE} | {chr(256 + at): byte for at, byte in enumerate(OTHERS)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name on the model hub, or a folder"
    )
    parser.add_argument("--dtype", choices=TYPES, default="bf16")
    parser.add_argument("--positions", type=int, default=1024, help="the most tokens in a conversation")
    arguments = parser.parse_args()
    files, folder, dtype = ModelFiles(arguments.model), arguments.folder, TYPES[arguments.dtype]
    model = describe(files.json("config.json"))
    positions = min(arguments.positions, model.max_positions)

    folder.mkdir(parents=True, exist_ok=True)
    write_tokenizer(files, folder)
    write_format(files, folder)
    weights = {name: tensor.astype(dtype) for name, tensor in tensors(files, model)}
    save_file(weights, folder / "model.safetensors")

    export = jax.export.export(jax.jit(partial(read, model), donate_argnames="cache"), platforms=["vulkan"])
    any_length = jax.export.symbolic_shape("length", constraints=[f"length <= {positions}"])
    for entry, shape in {"prefill": any_length, "decode": (1,)}.items():
        tokens = jax.ShapeDtypeStruct(shape, np.int32)
        exported = export(weights, tokens, np.int32(0), model.empty_cache(positions, dtype))
        (folder / f"{entry}.mlirbc").write_bytes(exported.mlir_module_serialized)


def read(
    model: Model, weights: Weights, tokens: jax.Array, start: jax.Array, cache: Cache
) -> tuple[jax.Array, Cache]:
    """Adds tokens to the cache from position `start` on, and gives the likeliest next one."""
    logits, cache = model.step(weights, cache, tokens, start, jnp.asarray(tokens.shape[0]))
    return jnp.argmax(logits), cache


def write_tokenizer(files: ModelFiles, folder: Path) -> None:
    """Each token with its bytes, and in order of rank each two tokens with the one that they merge into."""
    bpe = files.json("tokenizer.json")["model"]
    vocabulary = bpe["vocab"]
    if "merges" not in bpe or not set("".join(vocabulary)) <= set(BYTES):
        raise ChatError(f"the tokenizer of {files.name} is not byte-level BPE")
    write_rows(
        folder / "vocabulary.txt",
        [[token, *map(BYTES.__getitem__, text)] for text, token in vocabulary.items()],
    )
    pairs = (pair.split(" ") if isinstance(pair, str) else pair for pair in bpe["merges"])
    write_rows(folder / "merges.txt", [[vocabulary[it] for it in (*pair, "".join(pair))] for pair in pairs])


def write_format(files: ModelFiles, folder: Path) -> None:
    """The tokens before the first question, after a question and after an answer; then those that stop."""
    chat = ChatFormat(files)
    if chat.template is None:
        raise ChatError(f"{files.name} has no chat template")
    messages = [{"role": role, "content": "\0"} for role in ("user", "assistant", "user")]
    text = chat.template.render(messages=messages, add_generation_prompt=True, **chat.special_tokens)
    opening, _, after_answer, after_question = text.split("\0")
    rows = [
        chat.tokenizer.encode(it, add_special_tokens=False).ids
        for it in (opening, after_question, after_answer)
    ]
    write_rows(folder / "format.txt", [*rows, [token for token in chat.stop_tokens if token is not None]])


def write_rows(path: Path, rows: list[list[int]]) -> None:
    path.write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))


if __name__ == "__main__":
    try:
        main()
    except ChatError as error:
        sys.exit(f"error: {error}")
