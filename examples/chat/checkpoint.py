"""Reads a model's weights from one safetensors file or from shards, and checks them against its config."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from safetensors import SafetensorError, safe_open

from errors import ChatError
from files import ModelFiles
from llama import EMBEDDING, Model, Weights
from quantisation import BLOCK, store

WHOLE, INDEX = "model.safetensors", "model.safetensors.index.json"
FLOATS = ("BF16", "F16", "F32", "F64")


def load_weights(
    files: ModelFiles, model: Model, dtype: Any, bits: int | None, device: jax.Device
) -> Weights:
    for name, shape in model.weight_shapes().items():
        if bits and len(shape) == 2 and shape[1] % BLOCK:
            raise ChatError(f"{name} cannot be quantised: its rows of {shape[1]} are no multiple of {BLOCK}")
    return {
        name: jax.device_put(store(tensor, dtype, bits), device) for name, tensor in tensors(files, model)
    }


def tensors(files: ModelFiles, model: Model) -> Iterator[tuple[str, np.ndarray]]:
    """One at a time, so that the host never holds the whole model."""
    shapes = model.weight_shapes()
    missing = set(shapes)
    for shard in shards(files):
        try:
            with safe_open(files.path(shard), "numpy") as file:
                for stored in file.keys():  # noqa: SIM118
                    # A tied matrix is saved under either name or both.
                    name = f"{EMBEDDING}.weight" if model.tied and stored == "lm_head.weight" else stored
                    if name in missing:
                        check(stored, file.get_slice(stored), shapes[name])
                        missing.remove(name)
                        yield name, file.get_tensor(stored)
                    elif name not in shapes and not name.endswith("rotary_emb.inv_freq"):
                        raise ChatError(f"{shard} holds {name}, for which config.json has no place")
        except SafetensorError as error:
            raise ChatError(f"{shard} of {files.name} is damaged: {error}") from error
    if missing:
        raise ChatError(f"{files.name} lacks {len(missing)} of its weights, such as {min(missing)}")


def shards(files: ModelFiles) -> list[str]:
    if files.find(WHOLE):
        return [WHOLE]
    if not files.find(INDEX):
        raise ChatError(f"found neither {WHOLE} nor {INDEX} for {files.name}")
    places = files.json(INDEX).get("weight_map")
    if not isinstance(places, dict):
        raise ChatError(f"{INDEX} of {files.name} has no weight_map")
    return sorted(set(map(str, places.values())))


def check(name: str, stored: Any, shape: tuple[int, ...]) -> None:
    if stored.get_dtype() not in FLOATS:
        raise ChatError(f"{name} is {stored.get_dtype()}, but weights must be one of {', '.join(FLOATS)}")
    if tuple(stored.get_shape()) != shape:
        raise ChatError(f"{name} has the shape {stored.get_shape()}, but config.json implies {list(shape)}")
