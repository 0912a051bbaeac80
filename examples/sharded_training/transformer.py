"""A small decoder-only transformer, and how its weights are sharded over a mesh's axis "model".

The model's code says nothing of devices. Attention is split by heads, and the MLP by hidden units.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec

Weights = dict[str, Any]


@dataclass(frozen=True)
class Sizes:
    vocabulary: int = 128
    width: int = 64
    heads: int = 4
    layers: int = 2
    length: int = 32


def _layout(sizes: Sizes) -> Weights:
    """Each weight's shape, with the axis that the devices split marked by a name."""
    width, heads = sizes.width, sizes.heads
    into_heads = ((width, heads, width // heads), (None, "model"))
    layer = {
        "query": into_heads,
        "key": into_heads,
        "value": into_heads,
        "mix": ((heads, width // heads, width), ("model",)),
        "up": ((width, 4 * width), (None, "model")),
        "down": ((4 * width, width), ("model",)),
    }
    return {
        "embedding": ((sizes.vocabulary, width), ("model",)),
        "positions": ((sizes.length, width), ()),
        "layers": [layer] * sizes.layers,
        "head": ((width, sizes.vocabulary), (None, "model")),
    }


def _each_weight(function: Any, sizes: Sizes) -> Weights:
    weights: Weights = jax.tree.map(function, _layout(sizes), is_leaf=lambda it: isinstance(it, tuple))
    return weights


def initial_weights(sizes: Sizes) -> Weights:
    generator = np.random.default_rng(0)
    return _each_weight(lambda it: generator.normal(0, sizes.width**-0.5, it[0]).astype(np.float32), sizes)


def weight_specs(sizes: Sizes) -> Weights:
    return _each_weight(lambda it: PartitionSpec(*it[1]), sizes)


def loss(weights: Weights, tokens: jax.Array) -> jax.Array:
    """Of predicting each token from those before it."""
    x = weights["embedding"][tokens[:, :-1]] + weights["positions"]
    for layer in weights["layers"]:
        normal = _normalized(x)
        query, key, value = (
            jnp.einsum("btw,whd->bthd", normal, layer[it]) for it in ("query", "key", "value")
        )
        attended = jax.nn.dot_product_attention(query, key, value, is_causal=True)
        x += jnp.einsum("bthd,hdw->btw", attended, layer["mix"])
        x += jax.nn.gelu(_normalized(x) @ layer["up"], approximate=False) @ layer["down"]
    predicted = jax.nn.log_softmax(_normalized(x) @ weights["head"])
    return -jnp.take_along_axis(predicted, tokens[:, 1:, None], -1).mean()


def step(weights: Weights, tokens: jax.Array) -> tuple[Weights, jax.Array]:
    value, gradients = jax.value_and_grad(loss)(weights, tokens)
    return jax.tree.map(lambda weight, gradient: weight - 0.5 * gradient, weights, gradients), value


def _normalized(x: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)
