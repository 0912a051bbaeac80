"""Runs a PyTorch transformer layer on Vulkan through torchax, and compares it with PyTorch's own result."""

import jax
import numpy as np
import torch
import torchax

torch.manual_seed(0)
model = torch.nn.TransformerEncoderLayer(
    32, nhead=4, dim_feedforward=64, dropout=0.0, activation="gelu"
).eval()
x = torch.randn(10, 2, 32)
expected = model(x).detach().numpy()

device = jax.devices("vulkan")[0]
weights, function = torchax.extract_jax(model)
actual = jax.jit(function)(*jax.device_put((weights, (x.numpy(),)), device))
difference = np.abs(np.asarray(actual) - expected).max()
print(f"{actual.device}: the largest difference from PyTorch is {difference:.1e}")
np.testing.assert_allclose(actual, expected, atol=1e-4)
