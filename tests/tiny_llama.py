"""Writes a tiny random Llama-style model as the hub has them, and computes it in NumPy without a cache."""

import json

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models

CONFIG = {
    "model_type": "llama",
    "vocab_size": 264,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500.0,
    "tie_word_embeddings": False,
}
TEMPLATE = """{{ bos_token }}{% for message in messages %}
{{ message.role[0] }}:{{ message.content }}{{ eos_token }}
{% endfor %}
{% if add_generation_prompt %}a:{% endif %}
"""


def write(folder, shards=1, dtype=np.float32, **changes):
    """Gives the weights."""
    config = CONFIG | changes
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config, indent=1))
    tokenizer().save(folder / "tokenizer.json")
    settings = {"bos_token": {"content": "<s>"}, "eos_token": "</s>", "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings, indent=1))

    weights = {name: tensor.astype(dtype) for name, tensor in random_weights(config).items()}
    if shards == 1:
        save_file(weights, folder / "model.safetensors")
        return weights
    places = {name: f"model-{number % shards}.safetensors" for number, name in enumerate(weights)}
    for shard in set(places.values()):
        save_file({name: weights[name] for name in weights if places[name] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    return weights


def tokenizer():
    """One token for each byte, in GPT-2's alphabet, then the two special ones."""
    alphabet = map(chr, [*range(33, 127), *range(161, 173), *range(174, 324)])
    made = Tokenizer(
        models.BPE({letter: number for number, letter in enumerate(alphabet)}, [], byte_level=True)
    )
    made.decoder = decoders.ByteLevel()
    made.add_special_tokens(["<s>", "</s>"])
    return made


def head_size(config):
    return config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]


def random_weights(config):
    width, hidden, size = config["hidden_size"], config["intermediate_size"], head_size(config)
    queries, keys = size * config["num_attention_heads"], size * config["num_key_value_heads"]
    attention = {"q": (queries, width), "k": (keys, width), "v": (keys, width), "o": (width, queries)}
    mlp = {"gate": (hidden, width), "up": (hidden, width), "down": (width, hidden)}
    shapes = {"model.embed_tokens.weight": (config["vocab_size"], width), "model.norm.weight": (width,)}
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = (config["vocab_size"], width)
    for layer in (f"model.layers.{number}" for number in range(config["num_hidden_layers"])):
        for norm in ("input_layernorm", "post_attention_layernorm"):
            shapes[f"{layer}.{norm}.weight"] = (width,)
        for part, shape in attention.items():
            shapes[f"{layer}.self_attn.{part}_proj.weight"] = shape
            if config.get("attention_bias") or (config["model_type"] == "qwen2" and part != "o"):
                shapes[f"{layer}.self_attn.{part}_proj.bias"] = shape[:1]
            if config["model_type"] == "qwen3" and part in "qk":
                shapes[f"{layer}.self_attn.{part}_norm.weight"] = (size,)
        for part, shape in mlp.items():
            shapes[f"{layer}.mlp.{part}_proj.weight"] = shape
            if config.get("mlp_bias"):
                shapes[f"{layer}.mlp.{part}_proj.bias"] = shape[:1]
    rng = np.random.default_rng(0)
    return {
        name: rng.normal("norm" in name, shape[-1] ** -0.5, shape).astype(np.float32)
        for name, shape in shapes.items()
    }


def frequencies(config):
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    size, kind = head_size(config), rope.get("rope_type", rope.get("type"))
    for pair in range(size // 2):
        frequency = rope.get("rope_theta", config["rope_theta"]) ** (-2 * pair / size)
        if kind == "linear":
            frequency /= rope["factor"]
        elif kind == "llama3":
            low, high = rope["low_freq_factor"], rope["high_freq_factor"]
            context, wavelength = rope["original_max_position_embeddings"], 2 * np.pi / frequency
            if wavelength > context / low:
                frequency /= rope["factor"]
            elif wavelength > context / high:
                smooth = (context / wavelength - low) / (high - low)
                frequency *= (1 - smooth) / rope["factor"] + smooth
        yield frequency


def reference_logits(weights, tokens, windows=(None, None), **changes):
    """After each of the tokens, in f64."""
    config = CONFIG | changes
    weights = {name: tensor.astype(np.float64) for name, tensor in weights.items()}
    size, positions = head_size(config), np.arange(len(tokens))
    turn = np.exp(1j * positions[:, None, None] * np.array(list(frequencies(config))))
    distance = positions[:, None] - positions

    def norm(name, x):
        return (
            x / np.sqrt((x * x).mean(-1, keepdims=True) + config["rms_norm_eps"]) * weights[f"{name}.weight"]
        )

    def linear(name, x):
        return x @ weights[f"{name}_proj.weight"].T + weights.get(f"{name}_proj.bias", 0)

    def heads(name, x):
        x = linear(name, x).reshape(len(tokens), -1, size)
        x = norm(f"{name}_norm", x) if f"{name}_norm.weight" in weights else x
        return x.repeat(config["num_attention_heads"] // x.shape[1], axis=1)

    x = weights["model.embed_tokens.weight"][tokens]
    for number, window in enumerate(windows):
        layer = f"model.layers.{number}"
        q, k, v = (heads(f"{layer}.self_attn.{part}", norm(f"{layer}.input_layernorm", x)) for part in "qkv")
        q, k = ((it[..., : size // 2] + 1j * it[..., size // 2 :]) * turn for it in (q, k))
        shares = np.exp(np.einsum("qhd,khd->hqk", q, k.conj()).real / np.sqrt(size))
        shares *= (distance >= 0) & (distance < (window or len(tokens)))
        seen = np.einsum("hqk,khd->qhd", shares / shares.sum(-1, keepdims=True), v)
        x = x + linear(f"{layer}.self_attn.o", seen.reshape(len(tokens), -1))
        gate, up = (
            linear(f"{layer}.mlp.{it}", norm(f"{layer}.post_attention_layernorm", x)) for it in ("gate", "up")
        )
        x = x + linear(f"{layer}.mlp.down", gate / (1 + np.exp(-gate)) * up)
    return norm("model.norm", x) @ weights.get("lm_head.weight", weights["model.embed_tokens.weight"]).T
