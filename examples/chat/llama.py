"""A Llama-style decoder in plain JAX, with a key-value cache. Nothing here is special to Vulkan."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from quantisation import Quantised

#: By their published names. A matrix is [outputs, inputs].
Weights = dict[str, Any]
#: Each layer's keys and values, both [positions, key heads, head size].
Cache = list[tuple[Any, Any]]
EMBEDDING = "model.embed_tokens"


@dataclass(frozen=True)
class Model:
    vocabulary: int
    width: int
    hidden_width: int
    heads: int
    key_heads: int
    epsilon: float
    max_positions: int
    #: The angle by which one position turns each pair of a head's elements.
    frequencies: tuple[float, ...]
    #: For each layer, how many of the latest positions it sees. None is all.
    windows: tuple[int | None, ...]
    #: Whether the embedding is also the output matrix.
    tied: bool
    #: The projections that have a bias, such as "self_attn.q_proj".
    biased: tuple[str, ...] = ()
    #: Whether each head's query and key are normalized, as in Qwen3.
    head_norms: bool = False

    @property
    def head_size(self) -> int:
        return 2 * len(self.frequencies)

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        queries, keys = self.heads * self.head_size, self.key_heads * self.head_size
        layer: dict[str, tuple[int, ...]] = {
            "input_layernorm.weight": (self.width,),
            "self_attn.q_proj.weight": (queries, self.width),
            "self_attn.k_proj.weight": (keys, self.width),
            "self_attn.v_proj.weight": (keys, self.width),
            "self_attn.o_proj.weight": (self.width, queries),
            "post_attention_layernorm.weight": (self.width,),
            "mlp.gate_proj.weight": (self.hidden_width, self.width),
            "mlp.up_proj.weight": (self.hidden_width, self.width),
            "mlp.down_proj.weight": (self.width, self.hidden_width),
        }
        layer |= {f"{name}.bias": layer[f"{name}.weight"][:1] for name in self.biased}
        if self.head_norms:
            layer |= {f"self_attn.{part}_norm.weight": (self.head_size,) for part in "qk"}
        shapes = {f"{EMBEDDING}.weight": (self.vocabulary, self.width), "model.norm.weight": (self.width,)}
        if not self.tied:
            shapes["lm_head.weight"] = (self.vocabulary, self.width)
        numbers = range(len(self.windows))
        return shapes | {f"model.layers.{n}.{name}": shape for n in numbers for name, shape in layer.items()}

    def empty_cache(self, positions: int, dtype: Any) -> Cache:
        shape = (positions, self.key_heads, self.head_size)
        return [(np.zeros(shape, dtype), np.zeros(shape, dtype)) for _ in self.windows]

    def step(
        self, weights: Weights, cache: Cache, tokens: jax.Array, start: jax.Array, count: jax.Array
    ) -> tuple[jax.Array, Cache]:
        """Reads `count` tokens from position `start` on, and gives the logits of the next one.

        The rest of `tokens` is padding. What it leaves in the cache is overwritten before it can be seen.
        """
        positions = start + jnp.arange(tokens.shape[0])
        x = dense(jax.tree.map(lambda rows: rows[tokens], weights[f"{EMBEDDING}.weight"]))
        new_cache = []
        for layer, ((keys, values), window) in enumerate(zip(cache, self.windows, strict=True)):
            name = f"model.layers.{layer}"
            normalized = self.normalize(weights, f"{name}.input_layernorm", x)
            query, key, value = self.project(weights, f"{name}.self_attn", normalized, positions)
            keys = jax.lax.dynamic_update_slice_in_dim(keys, key, start, axis=0)
            values = jax.lax.dynamic_update_slice_in_dim(values, value, start, axis=0)
            new_cache.append((keys, values))
            x += linear(weights, f"{name}.self_attn.o_proj", attend(query, keys, values, positions, window))

            normalized = self.normalize(weights, f"{name}.post_attention_layernorm", x)
            gate, up = (linear(weights, f"{name}.mlp.{part}_proj", normalized) for part in ("gate", "up"))
            x += linear(weights, f"{name}.mlp.down_proj", jax.nn.silu(gate) * up)
        last = self.normalize(weights, "model.norm", x[0] if tokens.shape == (1,) else x[count - 1])
        output = dense(weights[f"{EMBEDDING if self.tied else 'lm_head'}.weight"])
        return jnp.matmul(output, last, preferred_element_type=np.float32), new_cache

    def project(
        self, weights: Weights, name: str, x: jax.Array, positions: jax.Array
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        query, key, value = (
            linear(weights, f"{name}.{part}_proj", x).reshape(x.shape[0], -1, self.head_size)
            for part in "qkv"
        )
        if self.head_norms:
            query = self.normalize(weights, f"{name}.q_norm", query)
            key = self.normalize(weights, f"{name}.k_norm", key)
        angles = positions[:, None, None] * np.array(self.frequencies, np.float32)
        return rotate(query, angles), rotate(key, angles), value

    def normalize(self, weights: Weights, name: str, x: jax.Array) -> jax.Array:
        wide = x.astype(np.float32)
        scale = jax.lax.rsqrt(jnp.square(wide).mean(-1, keepdims=True) + self.epsilon)
        gain: jax.Array = weights[f"{name}.weight"]
        return (wide * scale).astype(x.dtype) * gain


def dense(matrix: jax.Array | Quantised) -> jax.Array:
    return matrix.dequantise() if isinstance(matrix, Quantised) else matrix


def linear(weights: Weights, name: str, x: jax.Array) -> jax.Array:
    product = x @ dense(weights[f"{name}.weight"]).T
    bias: jax.Array | None = weights.get(f"{name}.bias")
    return product if bias is None else product + bias


def rotate(x: jax.Array, angles: jax.Array) -> jax.Array:
    first, second = jnp.split(x.astype(np.float32), 2, axis=-1)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1).astype(x.dtype)


def attend(
    query: jax.Array, keys: jax.Array, values: jax.Array, positions: jax.Array, window: int | None
) -> jax.Array:
    slots = jnp.arange(len(keys))
    visible = slots <= positions[:, None]
    if window is not None:
        visible &= slots > positions[:, None] - window
    return jax.nn.dot_product_attention(query, keys, values, mask=visible[None]).reshape(query.shape[0], -1)
