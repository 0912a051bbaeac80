"""GPT-2 in plain JAX, with a key-value cache. Nothing here is special to Vulkan."""

import json
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from tokenizers import CompiledTokenizer, Tokenizer

Weights = dict[str, jax.Array]
#: Each layer's keys and values, both [heads, positions, head size].
Cache = list[tuple[jax.Array, jax.Array]]


@dataclass(frozen=True)
class Model:
    layers: int
    heads: int
    width: int
    max_positions: int
    epsilon: float
    #: Some checkpoints put "transformer." before every name.
    prefix: str

    def empty_cache(self, positions: int) -> Cache:
        shape = (self.heads, positions, self.width // self.heads)
        return [(jnp.zeros(shape), jnp.zeros(shape)) for _ in range(self.layers)]

    def step(
        self, weights: Weights, cache: Cache, tokens: jax.Array, start: jax.Array
    ) -> tuple[jax.Array, Cache]:
        """Reads `tokens`, the first of which is at position `start`, and gives the likeliest next one."""
        weights = {name.removeprefix(self.prefix): tensor for name, tensor in weights.items()}
        positions = start + jnp.arange(len(tokens))
        x = weights["wte.weight"][tokens] + weights["wpe.weight"][positions]
        new_cache = []
        for layer, (keys, values) in enumerate(cache):
            name = f"h.{layer}"
            mixed = linear(weights, f"{name}.attn.c_attn", self.normalize(weights, f"{name}.ln_1", x))
            query, key, value = mixed.reshape(len(tokens), 3, self.heads, -1).transpose(1, 2, 0, 3)
            keys = jax.lax.dynamic_update_slice_in_dim(keys, key, start, axis=1)
            values = jax.lax.dynamic_update_slice_in_dim(values, value, start, axis=1)
            new_cache.append((keys, values))
            x += linear(weights, f"{name}.attn.c_proj", attend(query, keys, values, positions))
            hidden = linear(weights, f"{name}.mlp.c_fc", self.normalize(weights, f"{name}.ln_2", x))
            x += linear(weights, f"{name}.mlp.c_proj", jax.nn.gelu(hidden))
        logits = weights["wte.weight"] @ self.normalize(weights, "ln_f", x[-1])
        return jnp.argmax(logits, keepdims=True), new_cache

    def normalize(self, weights: Weights, name: str, x: jax.Array) -> jax.Array:
        centred = x - x.mean(-1, keepdims=True)
        scale = jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + self.epsilon)
        return centred * scale * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def linear(weights: Weights, name: str, x: jax.Array) -> jax.Array:
    return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def attend(query: jax.Array, keys: jax.Array, values: jax.Array, positions: jax.Array) -> jax.Array:
    scores = jnp.einsum("hqd,hkd->hqk", query, keys) * query.shape[-1] ** -0.5
    visible = jnp.arange(keys.shape[1]) <= positions[:, None]
    shares = jax.nn.softmax(jnp.where(visible, scores, -jnp.inf))
    return jnp.einsum("hqk,hkd->qhd", shares, values).reshape(len(positions), -1)


@dataclass(frozen=True)
class Checkpoint:
    model: Model
    tokenizer: CompiledTokenizer
    weights: dict[str, np.ndarray]
    weights_file: Path


def load(name: str) -> Checkpoint:
    """Reads a local folder, or downloads from the Hugging Face hub."""

    def find(file: str) -> Path:
        return Path(name, file) if Path(name).is_dir() else Path(hf_hub_download(name, file))

    config, weights_file = json.loads(find("config.json").read_bytes()), find("model.safetensors")
    # Checkpoints also hold attention masks and sometimes a second copy of the embedding.
    unused = (".attn.bias", ".attn.masked_bias", "lm_head.weight")
    with safe_open(weights_file, "numpy") as file:
        weights = {name: file.get_tensor(name) for name in file.keys() if not name.endswith(unused)}  # noqa: SIM118
    model = Model(
        layers=config["n_layer"],
        heads=config["n_head"],
        width=config["n_embd"],
        max_positions=config["n_positions"],
        epsilon=config["layer_norm_epsilon"],
        prefix="transformer." if "transformer.wte.weight" in weights else "",
    )
    tokenizer = Tokenizer.from_str(find("tokenizer.json").read_text(encoding="utf-8-sig")).compile()
    return Checkpoint(model, tokenizer, weights, weights_file)
