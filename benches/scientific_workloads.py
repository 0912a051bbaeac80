"""Linear algebra, a transform, solvers and a filter, in f32.

Each problem is well conditioned, and no result depends on a sign or an order that a back end may choose.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.ode import odeint
from jax.scipy.linalg import cho_factor, cho_solve
from jax.scipy.sparse.linalg import cg

from workloads import Workload, normal


def near_identity(rng: np.random.Generator, size: int, *batch: int) -> np.ndarray:
    matrices = normal(rng, *batch, size, size, scale=0.2 * size**-0.5)
    matrices += np.eye(size, dtype=np.float32)
    return matrices


def needing_pivots(rng: np.random.Generator, size: int, *batch: int) -> np.ndarray:
    return rng.permutation(near_identity(rng, size, *batch), axis=-2)


def eigh(rng: np.random.Generator) -> Workload:
    def run(a: jax.Array) -> Any:
        values, vectors = jnp.linalg.eigh(a)
        return values, vectors * values @ vectors.T

    a = normal(rng, 256, 256)
    return run, (a + a.T,)


def svd(rng: np.random.Generator) -> Workload:
    def run(a: jax.Array) -> Any:
        u, s, vh = jnp.linalg.svd(a, full_matrices=False)
        return s, u * s @ vh

    return run, (normal(rng, 384, 192),)


def solve(rng: np.random.Generator) -> Workload:
    return jnp.linalg.solve, (needing_pivots(rng, 512), normal(rng, 512, 8))


def cholesky_solve(rng: np.random.Generator) -> Workload:
    def run(a: jax.Array, b: jax.Array) -> jax.Array:
        return cho_solve(cho_factor(a), b)

    root = near_identity(rng, 1024)
    return run, (root @ root.T, normal(rng, 1024))


def qr(rng: np.random.Generator) -> Workload:
    def run(a: jax.Array) -> Any:
        q, r = jnp.linalg.qr(a)
        signs = jnp.sign(r.diagonal())
        return q * signs, signs[:, None] * r

    return run, (normal(rng, 1024, 256),)


def small_solves(rng: np.random.Generator) -> Workload:
    return jnp.linalg.solve, (needing_pivots(rng, 6, 4096), normal(rng, 4096, 6, 1))


def fft_convolution(rng: np.random.Generator) -> Workload:
    def run(image: jax.Array, kernel: jax.Array) -> jax.Array:
        return jnp.fft.irfft2(jnp.fft.rfft2(image) * jnp.fft.rfft2(kernel))

    return run, (normal(rng, 512, 512), normal(rng, 512, 512))


def conjugate_gradients(rng: np.random.Generator) -> Workload:
    """A screened Poisson equation on a periodic grid. The residual decides when the loop ends."""

    def operator(u: jax.Array) -> Any:
        return 4.1 * u - sum(jnp.roll(u, step, axis) for step in (-1, 1) for axis in (0, 1))

    def run(source: jax.Array) -> Any:
        return cg(operator, source, tol=1e-6)[0]

    return run, (normal(rng, 256, 256),)


def adaptive_ode(rng: np.random.Generator) -> Workload:
    """1,024 damped pendulums, each with steps of its own. None swings over the top, so errors stay small."""

    def slope(state: jax.Array, time: jax.Array) -> jax.Array:
        angle, speed = state
        return jnp.stack([speed, -jnp.sin(angle) - 0.1 * speed])

    def swing(start: jax.Array) -> Any:
        return odeint(slope, start, jnp.linspace(0.0, 10.0, 11), rtol=1e-6, atol=1e-6)

    return jax.vmap(swing), (rng.uniform(-1, 1, (1024, 2)).astype(np.float32),)


def kalman_filter(rng: np.random.Generator) -> Workload:
    """256 tracks of 100 steps, each with 6 hidden numbers, 3 observed ones and a noise level of its own."""

    def track(motion: jax.Array, sensor: jax.Array, noise: jax.Array, readings: jax.Array) -> Any:
        def step(state: Any, reading: jax.Array) -> Any:
            mean, covariance = motion @ state[0], motion @ state[1] @ motion.T + 0.1 * jnp.eye(6)
            seen = sensor @ covariance
            gain = jnp.linalg.solve(seen @ sensor.T + noise * jnp.eye(3), seen).T
            mean += gain @ (reading - sensor @ mean)
            return (mean, covariance - gain @ seen), mean

        return lax.scan(step, (jnp.zeros(6), jnp.eye(6)), readings)

    motion, noise = 0.7 * near_identity(rng, 6), rng.uniform(0.5, 2, 256).astype(np.float32)
    return jax.vmap(track, (None, None, 0, 0)), (motion, normal(rng, 3, 6), noise, normal(rng, 256, 100, 3))


LINEAR_ALGEBRA = [eigh, svd, solve, cholesky_solve, qr, small_solves]
APPLICATIONS = [fft_convolution, conjugate_gradients, adaptive_ode, kalman_filter]
WORKLOADS = {build.__name__: build for build in LINEAR_ALGEBRA + APPLICATIONS}
