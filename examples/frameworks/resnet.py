"""Classifies a photograph with timm's pretrained ResNet-18, on Vulkan and on the CPU: `resnet.py [IMAGE]`."""

import json
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.numpy import load_file
from skimage import data


def resnet18(weights: dict[str, jax.Array], x: jax.Array) -> jax.Array:
    def layer(x: jax.Array, convolution: str, norm: str, stride: int) -> jax.Array:
        kernel = weights[f"{convolution}.weight"]
        x = jax.lax.conv_with_general_padding(
            x, kernel, (stride, stride), [(kernel.shape[-1] // 2,) * 2] * 2, None, None
        )
        names = ("running_mean", "running_var", "weight", "bias")
        mean, variance, scale, shift = (weights[f"{norm}.{name}"][:, None, None] for name in names)
        return (x - mean) * jax.lax.rsqrt(variance + 1e-5) * scale + shift

    x = jax.nn.relu(layer(x, "conv1", "bn1", 2))
    x = jax.lax.reduce_window(
        x, -jnp.inf, jax.lax.max, (1, 1, 3, 3), (1, 1, 2, 2), [(0, 0), (0, 0), (1, 1), (1, 1)]
    )
    for block in (f"layer{stage}.{index}" for stage in (1, 2, 3, 4) for index in (0, 1)):
        shrinks = f"{block}.downsample.0.weight" in weights
        y = jax.nn.relu(layer(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1))
        y = layer(y, f"{block}.conv2", f"{block}.bn2", 1)
        x = jax.nn.relu(y + (layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x))
    return jax.nn.softmax(weights["fc.weight"] @ x.mean((0, 2, 3)) + weights["fc.bias"])


image = Image.open(sys.argv[1]).convert("RGB") if len(sys.argv) > 1 else Image.fromarray(data.coffee())
pixels = (np.asarray(ImageOps.fit(image, (224, 224))) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
arguments = (
    load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")),
    pixels.transpose(2, 0, 1)[None],
)
# Another model's configuration has ImageNet's class names.
labels = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_text())["id2label"]

chances = {}
for platform in ("vulkan", "cpu"):
    chances[platform] = np.asarray(jax.jit(resnet18)(*jax.device_put(arguments, jax.devices(platform)[0])))
    print(f"{platform}: {labels[str(chances[platform].argmax())]} ({chances[platform].max():.1%})")
np.testing.assert_allclose(chances["vulkan"], chances["cpu"], atol=1e-4)
