"""Fits a Keras model on Vulkan and on the CPU."""

import os

os.environ["KERAS_BACKEND"] = "jax"

import jax
import keras
import numpy as np


def fit(tokens: np.ndarray, labels: np.ndarray, device: jax.Device) -> list[float]:
    keras.utils.set_random_seed(0)
    layers = keras.layers
    model = keras.Sequential(
        [layers.Embedding(10, 8), layers.LSTM(16), layers.Dense(1, activation="sigmoid")]
    )
    model.compile(keras.optimizers.Adam(1e-2), "binary_crossentropy", metrics=["accuracy"])
    history = model.fit(tokens, labels, batch_size=32, epochs=3, shuffle=False, verbose=0).history
    assert model.weights[0].value.device == device
    return list(history["loss"])


# The task: does the sequence hold a 7?
tokens = np.random.default_rng(0).integers(0, 10, (256, 6))
labels = (tokens == 7).any(1).astype(np.float32)
losses = {}
for platform in ("vulkan", "cpu"):
    device = jax.devices(platform)[0]
    with jax.default_device(device):
        losses[platform] = fit(tokens, labels, device)
    print(f"{platform}: the loss went from {losses[platform][0]:.4f} to {losses[platform][-1]:.4f}")
np.testing.assert_allclose(losses["vulkan"], losses["cpu"], rtol=1e-3)
