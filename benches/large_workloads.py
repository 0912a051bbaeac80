"""The benchmark's operations at sizes that fill a large GPU."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from workloads import Workload, attend, conv, normal


def half_matmul(rng: np.random.Generator) -> Workload:
    def run(a: Any, b: Any) -> Any:
        return jnp.matmul(a, b, preferred_element_type=np.float32)

    return run, tuple(normal(rng, 4096, 4096).astype(np.float16) for _ in range(2))


def attention(rng: np.random.Generator) -> Workload:
    def run(q: Any, k: Any, v: Any) -> Any:
        return attend(q, k, v, jnp.tri(2048, dtype=bool))

    return run, tuple(normal(rng, 2048, 16, 64) for _ in range(3))


WORKLOADS = {
    "matmul_4096": lambda rng: (jnp.matmul, (normal(rng, 4096, 4096), normal(rng, 4096, 4096))),
    "matmul_4096_f16": half_matmul,
    "matvec_8192": lambda rng: (jnp.matmul, (normal(rng, 1, 8192), normal(rng, 8192, 8192))),
    "conv3x3_batch32": lambda rng: (conv, (normal(rng, 32, 56, 56, 128), normal(rng, 3, 3, 128, 128))),
    "softmax_16384": lambda rng: (jax.nn.softmax, (normal(rng, 16384, 4096),)),
    "attention_2048": attention,
    "sort_4m": lambda rng: (jnp.sort, (normal(rng, 1 << 22),)),
}
