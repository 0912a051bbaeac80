"""Registers the platform "vulkan" with JAX, and opens the features that JAX keeps for platforms it knows.

Those features are reached through private names. Each has a function of its own, so that a JAX
release that drops a name costs that one feature and a warning.
"""

import dataclasses
import functools
import importlib
import warnings
from collections.abc import Callable
from typing import Any

import jax

from vkpjrt import library_path

PLATFORM = "vulkan"
# JAX's default back end is the one with the highest priority: CPU 0, TPU 300, CUDA and ROCm 500.
_ABOVE_THE_CPU = 200
_BELOW_THE_CPU = -100


def initialize() -> None:
    _private("xla_bridge").register_plugin(PLATFORM, library_path=library_path(), priority=_BELOW_THE_CPU)
    for feature, enable in _FEATURES.items():
        try:
            enable()
        except (ImportError, AttributeError, KeyError, TypeError) as cause:
            message = f"vkpjrt: {feature} will not work with JAX {jax.__version__}: {cause!r}"
            warnings.warn(message, stacklevel=1)


def _private(module: str) -> Any:
    return importlib.import_module(f"jax._src.{module}")


class _Disguised:
    """An object with some attributes replaced, to pass a check that lists platforms by name."""

    def __init__(self, original: object, **replaced: object) -> None:
        self.__dict__.update(replaced, _original=original)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


def _start_without_a_driver() -> None:
    """JAX then keeps our error, and shows it when the user asks for "vulkan"."""
    registration = _private("xla_bridge")._backend_factories[PLATFORM]
    registration.fail_quietly = True
    registration.experimental = False  # Or JAX logs a line at every start, whichever back end is used.


def _prefer_a_gpu() -> None:
    """JAX reads priorities before it makes clients, so ours is made now to see what the device is."""
    if jax.config.values["jax_platforms"]:
        return
    registration = _private("xla_bridge")._backend_factories[PLATFORM]
    make_client = registration.factory
    try:
        made = [make_client()]
    except RuntimeError:
        return  # JAX meets the same error next, and reports it.
    registration.factory = lambda: made.pop() if made else make_client()
    if made[0].devices()[0].device_type != "CPU":
        registration.priority = _ABOVE_THE_CPU


def _donation() -> None:
    _private("interpreters.mlir")._platforms_with_donation.append(PLATFORM)


def _persistent_cache() -> None:
    cache = _private("compilation_cache")
    original = cache.is_cache_used

    @functools.wraps(original)
    def is_cache_used(backend: Any) -> Any:
        return original(_Disguised(backend, platform="gpu") if backend.platform == PLATFORM else backend)

    cache.is_cache_used = is_cache_used


def _callbacks() -> None:
    """As on a TPU, a callback becomes `send` and `recv` ops, which any PJRT plugin can serve."""
    callback = _private("callback")
    original = callback.emit_python_callback

    @functools.wraps(original)
    def emit_python_callback(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        if tuple(ctx.module_context.platforms) == (PLATFORM,):
            ctx = dataclasses.replace(ctx, module_context=_Disguised(ctx.module_context, platforms=("tpu",)))
            kwargs.pop("partitioned", None)  # The only shard is the whole array.
        return original(ctx, *args, **kwargs)

    callback.emit_python_callback = emit_python_callback
    jax.interpreters.mlir.emit_python_callback = emit_python_callback


def _lowering(module: str, primitive: str, rule: str) -> None:
    """Uses another platform's rule. None is cached, since every callback needs channels of its own."""
    source = _private(module)
    _private("interpreters.mlir").register_lowering(
        getattr(source, primitive), getattr(source, rule), platform=PLATFORM, cacheable=False
    )


def _linear_algebra() -> None:
    importlib.import_module("vkpjrt._linalg").register()


def _export() -> None:
    stable = _private("export._export")._CUSTOM_CALL_TARGETS_GUARANTEED_STABLE
    stable.update(importlib.import_module("vkpjrt._linalg").CUSTOM_CALLS)


_FEATURES: dict[str, Callable[[], None]] = {
    "starting without a Vulkan driver": _start_without_a_driver,
    "choosing a Vulkan GPU by default": _prefer_a_gpu,
    "buffer donation": _donation,
    "the persistent compilation cache": _persistent_cache,
    "Python callbacks": _callbacks,
    "debug.callback": lambda: _lowering("debugging", "debug_callback_p", "debug_callback_lowering"),
    "debug.print": lambda: _lowering("debugging", "debug_print_p", "debug_print_lowering_rule"),
    "checkify": lambda: _lowering("checkify", "check_p", "check_lowering_rule"),
    "device_put inside jit": lambda: _lowering("dispatch", "device_put_p", "_tpu_gpu_device_put_lowering"),
    "linear algebra": _linear_algebra,
    "exporting linear algebra": _export,
}
