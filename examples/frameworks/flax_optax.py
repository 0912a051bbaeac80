"""Trains a small convolutional network with Flax and Optax, on Vulkan and on the CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx


def train(images: np.ndarray, labels: np.ndarray) -> list[float]:
    seeds = nnx.Rngs(0)
    model = nnx.Sequential(
        nnx.Conv(1, 8, (3, 3), rngs=seeds),
        nnx.BatchNorm(8, rngs=seeds),
        nnx.relu,
        lambda x: nnx.max_pool(x, (2, 2), (2, 2)).reshape(len(x), -1),
        nnx.Dropout(0.1, rngs=seeds),
        nnx.Linear(8 * 4 * 4, 2, rngs=seeds),
    )
    optimizer = nnx.Optimizer(model, optax.adamw(1e-2), wrt=nnx.Param)

    def step(
        model: nnx.Sequential, optimizer: nnx.Optimizer[nnx.Sequential], x: jax.Array, y: jax.Array
    ) -> jax.Array:
        def loss(model: nnx.Sequential) -> jax.Array:
            return jnp.mean(optax.softmax_cross_entropy_with_integer_labels(model(x), y))

        value, gradients = nnx.value_and_grad(loss)(model)
        optimizer.update(model, gradients)
        return jnp.asarray(value)

    compiled = nnx.jit(step)
    return [compiled(model, optimizer, jnp.asarray(images), jnp.asarray(labels)).item() for _ in range(10)]


# The task: is the top half of the image brighter than the bottom?
images = np.random.default_rng(0).standard_normal((64, 8, 8, 1), np.float32)
labels = (images[:, :4].sum((1, 2, 3)) > images[:, 4:].sum((1, 2, 3))).astype(np.int32)
losses = {}
for platform in ("vulkan", "cpu"):
    with jax.default_device(jax.devices(platform)[0]):
        losses[platform] = train(images, labels)
    print(f"{platform}: the loss went from {losses[platform][0]:.4f} to {losses[platform][-1]:.4f}")
np.testing.assert_allclose(losses["vulkan"], losses["cpu"], rtol=1e-3)
