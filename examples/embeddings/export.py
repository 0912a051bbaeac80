"""Writes a BERT sentence encoder for any batch and length, from which embed.c needs no Python."""

import argparse
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

Weights = dict[str, jax.Array]


@dataclass(frozen=True)
class Encoder:
    layers: int
    heads: int
    epsilon: float

    def embed(self, weights: Weights, tokens: jax.Array, mask: jax.Array) -> dict[str, jax.Array]:
        """One unit vector for each row of `tokens`. `mask` is zero where a row is padded."""
        x = weights["embeddings.word_embeddings.weight"][tokens]
        x += weights["embeddings.position_embeddings.weight"][: tokens.shape[1]]
        x += weights["embeddings.token_type_embeddings.weight"][0]
        x = self.normalize(weights, "embeddings.LayerNorm", x)
        for layer in range(self.layers):
            name = f"encoder.layer.{layer}"
            attended = self.attend(weights, f"{name}.attention.self", x, mask)
            x = self.add_output(weights, f"{name}.attention.output", x, attended)
            hidden = jax.nn.gelu(linear(weights, f"{name}.intermediate.dense", x), approximate=False)
            x = self.add_output(weights, f"{name}.output", x, hidden)
        total = jnp.where(mask[:, :, None] != 0, x, 0).sum(1)
        return {"embeddings": total / jnp.linalg.norm(total, axis=-1, keepdims=True)}

    def attend(self, weights: Weights, name: str, x: jax.Array, mask: jax.Array) -> jax.Array:
        query, key, value = (
            linear(weights, f"{name}.{part}", x).reshape(*mask.shape, self.heads, -1)
            for part in ("query", "key", "value")
        )
        scores = jnp.einsum("bqhd,bkhd->bhqk", query, key) * query.shape[-1] ** -0.5
        shares = jax.nn.softmax(jnp.where(mask[:, None, None, :] != 0, scores, -jnp.inf))
        return jnp.einsum("bhqk,bkhd->bqhd", shares, value).reshape(x.shape)

    def add_output(self, weights: Weights, name: str, x: jax.Array, hidden: jax.Array) -> jax.Array:
        return self.normalize(weights, f"{name}.LayerNorm", x + linear(weights, f"{name}.dense", hidden))

    def normalize(self, weights: Weights, name: str, x: jax.Array) -> jax.Array:
        centred = x - x.mean(-1, keepdims=True)
        scale = jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + self.epsilon)
        return centred * scale * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def linear(weights: Weights, name: str, x: jax.Array) -> jax.Array:
    return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--model",
        default="sentence-transformers/all-MiniLM-L6-v2",
        help="a name on the model hub, or a folder",
    )
    arguments = parser.parse_args()
    model, folder = arguments.model, arguments.folder

    def find(file: str) -> Path:
        return Path(model, file) if Path(model).is_dir() else Path(hf_hub_download(model, file))

    config = json.loads(find("config.json").read_bytes())
    encoder = Encoder(config["num_hidden_layers"], config["num_attention_heads"], config["layer_norm_eps"])
    shape = jax.export.symbolic_shape(
        "batch, length", constraints=[f"length <= {config['max_position_embeddings']}"]
    )
    tokens = jax.ShapeDtypeStruct(shape, np.int32)
    export = jax.export.export(jax.jit(encoder.embed), platforms=["vulkan"])
    # Checkpoints may also hold a table of positions, which is no weight.
    weights = {name: it for name, it in load_file(find("model.safetensors")).items() if it.dtype.kind == "f"}
    exported = export(weights, tokens, tokens)

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.mlirbc").write_bytes(exported.mlir_module_serialized)
    for file in ("model.safetensors", "vocab.txt"):
        shutil.copyfile(find(file), folder / file)


if __name__ == "__main__":
    main()
