"""Turns a config.json into a Model, and refuses what the Model would compute wrongly."""

from typing import Any

import numpy as np

from errors import ChatError
from llama import Model

Config = dict[str, Any]
#: The first is assumed where a config.json does not say.
SUPPORTED: dict[str, tuple[Any, ...]] = {
    "model_type": ("llama", "mistral", "qwen2", "qwen3"),
    "hidden_act": ("silu", "swish"),
    "quantization_config": (None,),
    "rope_interleaved": (False,),
    "partial_rotary_factor": (1,),
    "rope_type": ("default", "linear", "llama3"),
}


def describe(config: Config) -> Model:
    for key in ("model_type", "hidden_act", "quantization_config", "rope_interleaved"):
        choice(config, key)
    width, heads = count(config, "hidden_size"), count(config, "num_attention_heads")
    key_heads = count(config, "num_key_value_heads", heads)
    head_size = count(config, "head_dim", width // heads)
    if heads % key_heads:
        raise ChatError(f"config.json: {heads} heads cannot share {key_heads} key heads evenly")
    if head_size % 2:
        raise ChatError(f"config.json: rotary positions need heads of an even size, not {head_size}")
    return Model(
        vocabulary=count(config, "vocab_size"),
        width=width,
        hidden_width=count(config, "intermediate_size"),
        heads=heads,
        key_heads=key_heads,
        epsilon=number(config, "rms_norm_eps", 1e-6),
        max_positions=count(config, "max_position_embeddings", 2048),
        frequencies=tuple(frequencies(config, head_size).tolist()),
        windows=windows(config),
        tied=bool(config.get("tie_word_embeddings")),
        biased=biased(config),
        head_norms=config.get("model_type") == "qwen3",
    )


def frequencies(config: Config, head_size: int) -> np.ndarray:
    # Transformers 5 moved these settings into rope_parameters, and early files say "type" for "rope_type".
    scaling = config.get("rope_parameters") or config.get("rope_scaling") or {}
    if not isinstance(scaling, dict):
        raise ChatError(f"config.json: the rope scaling must be an object, not {scaling!r}")
    rope = config | {"rope_type": scaling.get("type")} | scaling
    choice(rope, "partial_rotary_factor")
    plain: np.ndarray = number(rope, "rope_theta", 10_000) ** -(np.arange(0, head_size, 2) / head_size)
    kind = choice(rope, "rope_type")
    if kind == "default":
        return plain
    slowed: np.ndarray = plain / number(rope, "factor")
    if kind == "linear":
        return slowed
    # Llama 3 slows the pairs that turn seldom within its first context, keeps the fast, and blends the rest.
    turns = plain * number(rope, "original_max_position_embeddings") / (2 * np.pi)
    kept = np.interp(turns, [number(rope, "low_freq_factor"), number(rope, "high_freq_factor")], [0, 1])
    return np.asarray(kept * plain + (1 - kept) * slowed)


def windows(config: Config) -> tuple[int | None, ...]:
    layers = range(count(config, "num_hidden_layers"))
    mistral = config.get("model_type") == "mistral"
    if not config.get("sliding_window") or not (mistral or config.get("use_sliding_window")):
        return (None,) * len(layers)
    first = 0 if mistral else config.get("max_window_layers", 28)
    kinds = config.get("layer_types") or ["sliding_attention" if n >= first else "full" for n in layers]
    if len(kinds) != len(layers):
        raise ChatError(f"config.json: layer_types has {len(kinds)} entries for {len(layers)} layers")
    return tuple(count(config, "sliding_window") if kind == "sliding_attention" else None for kind in kinds)


def biased(config: Config) -> tuple[str, ...]:
    attention = (
        "qkv" if config.get("model_type") == "qwen2" else "qkvo" if config.get("attention_bias") else ""
    )
    mlp = ("gate", "up", "down") if config.get("mlp_bias") else ()
    return (*(f"self_attn.{part}_proj" for part in attention), *(f"mlp.{part}_proj" for part in mlp))


def choice(config: Config, key: str) -> Any:
    value = SUPPORTED[key][0] if config.get(key) is None else config[key]
    if value not in SUPPORTED[key]:
        supported = ", ".join(str(it) for it in SUPPORTED[key] if it is not None)
        hint = f"it can be {supported}" if supported else "use the original weights with --bits"
        raise ChatError(f"config.json: {key} {value!r} is not supported: {hint}")
    return value


def number(config: Config, key: str, default: float | None = None) -> float:
    value = default if config.get(key) is None else config[key]
    if value is None:
        raise ChatError(f"config.json has no {key}")
    if type(value) not in (int, float) or not 0 < value < np.inf:
        raise ChatError(f"config.json: {key} must be a positive number, not {value!r}")
    return value


def count(config: Config, key: str, default: int | None = None) -> int:
    value = number(config, key, default)
    if value != int(value):
        raise ChatError(f"config.json: {key} must be a whole number, not {value!r}")
    return int(value)
