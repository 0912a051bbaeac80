"""The factorisations for which JAX has no rule, or a slow one, on a platform that it does not know.

LU, pivoted QR, eigh and SVD are custom calls that the library compiles for the device. The
non-symmetric eigenproblem and its kin are callbacks into JAX's CPU back end. Each function takes the
types of its results, then the operands and parameters of JAX's primitive.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax

Types = Sequence[jax.ShapeDtypeStruct]
Arrays = Sequence[jax.Array]

CUSTOM_CALLS = (
    "Eigh",
    "LuDecomposition",
    "ProductOfElementaryHouseholderReflectors",
    "Qr",
    "vkpjrt.pivoted_qr",
    "vkpjrt.svd",
)


def lu(results: Types, matrix: jax.Array) -> Arrays:
    return _call("LuDecomposition", results, matrix)


def pivoted_qr(results: Types, matrix: jax.Array, _fixed_columns: jax.Array, **_: Any) -> Arrays:
    """JAX's `qr` never fixes a column, and expects LAPACK's numbering, which starts at one."""
    factors_type, order_type, taus_type = results
    factors, taus, order = _call("vkpjrt.pivoted_qr", [factors_type, taus_type, order_type], matrix)
    return [factors, order + 1, taus]


def eigh(results: Types, matrix: jax.Array, *, lower: bool, subset_by_index: Any, **_: Any) -> Arrays:
    _refuse_subset(subset_by_index, matrix)
    return _call("Eigh", results, matrix, lower)


def svd(
    results: Types,
    matrix: jax.Array,
    *,
    full_matrices: bool,
    compute_uv: bool,
    subset_by_index: Any,
    **_: Any,
) -> Arrays:
    _refuse_subset(subset_by_index, matrix)
    return _call("vkpjrt.svd", results, matrix, compute_uv, full_matrices)


def on_host(bind: Callable[..., Any], results: Types, matrix: jax.Array, **parameters: Any) -> Any:
    def compute(value: jax.Array) -> Any:
        return bind(jax.device_put(value, jax.devices("cpu")[0]), **parameters)

    return jax.pure_callback(compute, results, matrix)


def _call(target: str, results: Types, matrix: jax.Array, *flags: bool) -> Arrays:
    text = ",".join(str(int(flag)) for flag in flags)
    return jax.ffi.ffi_call(target, results, custom_call_api_version=2, legacy_backend_config=text)(matrix)


def _refuse_subset(subset: tuple[int, int] | None, matrix: jax.Array) -> None:
    if subset is not None and subset != (0, min(matrix.shape[-2:])):
        raise NotImplementedError('subset_by_index is not implemented on the platform "vulkan"')
