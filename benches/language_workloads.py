"""The chat's own model as workloads: four layers of SmolLM2-135M's shapes, with seeded weights."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

from workloads import Workload, normal

sys.path.append(str(Path(__file__).resolve().parent.parent / "examples/chat"))
from configuration import describe
from quantisation import store

MODEL = describe(
    {
        "hidden_size": 576,
        "intermediate_size": 1536,
        "num_attention_heads": 9,
        "num_key_value_heads": 3,
        "num_hidden_layers": 4,
        "vocab_size": 4096,
        "rope_theta": 100_000,
    }
)
POSITIONS = 512


def logits(*arguments: Any) -> Any:
    return MODEL.step(*arguments)[0]


def step(dtype: Any, bits: int | None, count: int, start: int) -> Callable[[np.random.Generator], Workload]:
    def build(rng: np.random.Generator) -> Workload:
        weights = {
            name: store(normal(rng, *shape, scale=shape[-1] ** -0.5) + (len(shape) == 1), dtype, bits)
            for name, shape in MODEL.weight_shapes().items()
        }
        cache = [
            tuple(normal(rng, *empty.shape).astype(dtype) for empty in layer)
            for layer in MODEL.empty_cache(POSITIONS, dtype)
        ]
        tokens = rng.integers(0, MODEL.vocabulary, count, dtype=np.int32)
        return logits, (weights, cache, tokens, np.int32(start), np.int32(count))

    return build


# The quantised ones compute in f32, so that a wrong weight cannot hide in bf16's rounding.
WORKLOADS = {
    "llama_decode_f32": step(np.float32, None, count=1, start=400),
    "llama_decode_bf16": step(jnp.bfloat16, None, count=1, start=400),
    "llama_decode_int8": step(np.float32, 8, count=1, start=400),
    "llama_decode_int4": step(np.float32, 4, count=1, start=400),
    "llama_prefill_bf16": step(jnp.bfloat16, None, count=64, start=0),
}
#: Of the largest expected magnitude. Every layer rounds to bf16's 8 bits, each back end in its own places.
TOLERANCES = {"llama_decode_bf16": 3e-2, "llama_prefill_bf16": 3e-2}
