"""Times llama.cpp's Vulkan back end through llama-bench, on a GGUF file written from the same weights."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np

import report

sys.path.append(str(Path(__file__).resolve().parent.parent / "examples/chat"))
from checkpoint import tensors
from configuration import describe
from files import ModelFiles

FORMATS = {
    16: gguf.GGMLQuantizationType.F16,
    8: gguf.GGMLQuantizationType.Q8_0,
    4: gguf.GGMLQuantizationType.Q4_0,
}
#: llama.cpp passes over a driver that runs on the CPU, and its matrix kernels are slow on lavapipe.
ON_A_CPU_DRIVER = {"GGML_VK_VISIBLE_DEVICES": "0", "GGML_VK_DISABLE_COOPMAT": "1"}


def write_gguf(name: str, bits: int, path: Path) -> None:
    """Every matrix has the one format, as ours do. The file is only for timing, so it has no vocabulary."""
    files = ModelFiles(name)
    model = describe(files.json("config.json"))
    architecture = gguf.MODEL_ARCH.QWEN3 if model.head_norms else gguf.MODEL_ARCH.LLAMA
    partial = path.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_tokenizer_model("no_vocab")
    writer.add_vocab_size(model.vocabulary)
    writer.add_context_length(model.max_positions)
    writer.add_block_count(len(model.windows))
    writer.add_embedding_length(model.width)
    writer.add_feed_forward_length(model.hidden_width)
    writer.add_head_count(model.heads)
    writer.add_head_count_kv(model.key_heads)
    writer.add_key_length(model.head_size)
    writer.add_value_length(model.head_size)
    writer.add_layer_norm_rms_eps(model.epsilon)
    names = gguf.get_tensor_name_map(architecture, len(model.windows))
    for published, tensor in tensors(files, model):
        kind = FORMATS[bits] if tensor.ndim == 2 else gguf.GGMLQuantizationType.F32
        renamed = names.get_name(published, try_suffixes=(".weight", ".bias"))
        assert renamed, published
        writer.add_tensor(renamed, gguf.quantize(tensor.astype(np.float32), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.replace(path)


def measure(
    program: str, path: Path, prompt: int, tokens: int, repetitions: int, timeout: float
) -> dict[str, Any]:
    def run(*words: object, defaults: dict[str, str]) -> subprocess.CompletedProcess[str]:
        command, environment = [program, *map(str, words)], defaults | dict(os.environ)
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=timeout)

    defaults = {} if "Vulkan0" in run("--list-devices", defaults={}).stdout else ON_A_CPU_DRIVER
    if "Vulkan0" not in run("--list-devices", defaults=defaults).stdout:
        return {"failure": f"{program} lists no Vulkan device: it must be built with GGML_VULKAN"}
    sizes = ("-p", prompt, "-n", tokens, "-r", repetitions)
    done = run("-m", path.resolve(), "-dev", "Vulkan0", "-ngl", 999, *sizes, "-o", "json", defaults=defaults)
    if done.returncode:
        return {"failure": report.cause(done)}
    reading, generating = json.loads(done.stdout)
    return {
        "prompt": max(reading["samples_ts"]),
        "generation": max(generating["samples_ts"]),
        "device": reading["gpu_info"],
    }
