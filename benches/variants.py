"""The benchmark's operations in awkward shapes and layouts, each after the tidy case that it is held to."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from workloads import WORKLOADS as TIDY
from workloads import normal


def einsum(equation: str, *shapes: tuple[int, ...]) -> Any:
    return lambda rng: (
        lambda *operands: jnp.einsum(equation, *operands),
        tuple(normal(rng, *s) for s in shapes),
    )


def convolution(layout: tuple[str, str, str], *shapes: tuple[int, ...]) -> Any:
    def run(image: Any, kernel: Any) -> Any:
        return lax.conv_general_dilated(image, kernel, (1, 1), "SAME", dimension_numbers=layout)

    return lambda rng: (run, tuple(normal(rng, *shape) for shape in shapes))


WORKLOADS = {
    "matmul": TIDY["matmul"],
    "matmul_odd": einsum("mk,kn->mn", (1023, 1025), (1025, 1021)),
    "matmul_nt": einsum("mk,nk->mn", (1024, 1024), (1024, 1024)),
    "matmul_tn": einsum("km,kn->mn", (1024, 1024), (1024, 1024)),
    "matmul_batch": einsum("bmk,bkn->bmn", (64, 256, 256), (64, 256, 256)),
    "matvec": TIDY["matvec"],
    "matvec_odd": einsum("k,kn->n", (767,), (767, 3073)),
    "matvec_nt": einsum("nk,k->n", (3072, 768), (768,)),
    "matvec_nt_odd": einsum("nk,k->n", (3073, 767), (767,)),
    "matvec_batch": einsum("bk,bkn->bn", (12, 768), (12, 768, 256)),
    "conv3x3": TIDY["conv3x3"],
    "conv3x3_odd": convolution(("NHWC", "HWIO", "NHWC"), (1, 57, 57, 63), (3, 3, 63, 63)),
    "conv3x3_nchw": convolution(("NCHW", "OIHW", "NCHW"), (1, 64, 56, 56), (64, 64, 3, 3)),
    "conv3x3_batch": convolution(("NHWC", "HWIO", "NHWC"), (16, 14, 14, 64), (3, 3, 64, 64)),
    "conv3x3_nchw_deep": convolution(("NCHW", "OIHW", "NCHW"), (1, 256, 14, 14), (256, 256, 3, 3)),
    "conv3x3_transposed": lambda rng: (
        lambda image, kernel: lax.conv_transpose(image, kernel, (2, 2), "SAME"),
        (normal(rng, 1, 56, 56, 64), normal(rng, 3, 3, 64, 64)),
    ),
    "softmax": TIDY["softmax"],
    "softmax_columns": lambda rng: (lambda x: jax.nn.softmax(x, 0), (normal(rng, 1024, 2048),)),
    "softmax_odd": lambda rng: (TIDY["softmax"](rng)[0], (normal(rng, 2049, 1023),)),
}
