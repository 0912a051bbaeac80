"""Lowers the factorisations for which JAX has no rule on a platform that it does not know.

LU, pivoted QR, eigh and SVD become custom calls that the library compiles for the device. The
non-symmetric eigenproblem and its kin are callbacks into JAX's CPU back end.
"""

import functools
import importlib
from collections.abc import Sequence
from typing import Any

import jax

from vkpjrt._jax import PLATFORM

_linalg: Any = importlib.import_module("jax._src.lax.linalg")
_mlir: Any = importlib.import_module("jax._src.interpreters.mlir")

CUSTOM_CALLS = (
    "Eigh",
    "LuDecomposition",
    "ProductOfElementaryHouseholderReflectors",
    "Qr",
    "vkpjrt.pivoted_qr",
    "vkpjrt.svd",
)


def register() -> None:
    for name, rule in {"lu": _lu, "geqp3": _pivoted_qr, "eigh": _eigh, "svd": _svd}.items():
        _mlir.register_lowering(getattr(_linalg, f"{name}_p"), rule, platform=PLATFORM)
    for name in ("eig", "hessenberg", "schur", "tridiagonal"):
        primitive = getattr(_linalg, f"{name}_p")
        # Not cached, since every callback needs channels of its own.
        on_host = functools.partial(_on_host, primitive)
        _mlir.register_lowering(primitive, on_host, platform=PLATFORM, cacheable=False)


def _call(ctx: Any, target: str, operand: Any, results: Sequence[Any], *flags: bool) -> list[Any]:
    call = _mlir.custom_call(
        target,
        result_types=[_mlir.aval_to_ir_type(ctx.module_context, result) for result in results],
        operands=[operand],
        backend_config=",".join(str(int(flag)) for flag in flags),
    )
    return list(call.results)


def _refuse_subset(subset: tuple[int, int] | None, size: int) -> None:
    if subset not in (None, (0, size)):
        raise NotImplementedError(f'subset_by_index is not implemented on the platform "{PLATFORM}"')


def _lu(ctx: Any, matrix: Any) -> list[Any]:
    return _call(ctx, "LuDecomposition", matrix, ctx.avals_out)


def _pivoted_qr(ctx: Any, matrix: Any, _fixed_columns: Any, **_: Any) -> list[Any]:
    """JAX's `qr` never fixes a column, and expects LAPACK's numbering, which starts at one."""
    factors_type, order_type, taus_type = ctx.avals_out
    factors, taus, order = _call(ctx, "vkpjrt.pivoted_qr", matrix, [factors_type, taus_type, order_type])
    return [factors, _mlir.hlo.add(order, _mlir.full_like_aval(ctx, 1, order_type)), taus]


def _eigh(ctx: Any, matrix: Any, *, lower: bool, subset_by_index: Any, **_: Any) -> list[Any]:
    _refuse_subset(subset_by_index, ctx.avals_in[0].shape[-1])
    return _call(ctx, "Eigh", matrix, ctx.avals_out, lower)


def _svd(
    ctx: Any, matrix: Any, *, full_matrices: bool, compute_uv: bool, subset_by_index: Any, **_: Any
) -> list[Any]:
    _refuse_subset(subset_by_index, min(ctx.avals_in[0].shape[-2:]))
    return _call(ctx, "vkpjrt.svd", matrix, ctx.avals_out, compute_uv, full_matrices)


def _on_host(primitive: Any, ctx: Any, matrix: Any, **parameters: Any) -> Any:
    results = [jax.ShapeDtypeStruct(result.shape, result.dtype) for result in ctx.avals_out]

    def compute(value: jax.Array) -> Any:
        return primitive.bind(jax.device_put(value, jax.devices("cpu")[0]), **parameters)

    return _mlir.lower_fun(lambda value: jax.pure_callback(compute, results, value))(ctx, matrix)
