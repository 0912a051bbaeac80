"""Registers the platform "vulkan" with JAX, and opens the features that JAX keeps for platforms it knows.

Those features are reached through private names. Each has a function of its own, which looks up every
name that it will need before it changes anything, so that a JAX release that drops a name costs that
one feature and a warning.
"""

import ctypes
import dataclasses
import functools
import importlib
import sys
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from vkpjrt import _dlpack, _gpu, _linalg, _transport, _tridiagonal, library_path
from vkpjrt._gpu import PLATFORM

# JAX's default back end is the one with the highest priority: CPU 0, TPU 300, CUDA and ROCm 500.
_ABOVE_THE_CPU = 200
_BELOW_THE_CPU = -100
# On Windows, jaxlib cannot load a plugin from its path.
_NEEDS_A_CAPSULE = sys.platform == "win32"
# JAX closes its clients at exit, so Ctrl-C would otherwise wait for a long loop.
_OPTIONS: dict[str, object] = {"cancel_on_close": True}
# A capsule keeps a pointer to its name.
_CAPSULE_NAME = b"pjrt_c_api"


def initialize() -> None:
    losses = _attempt(f'the platform "{PLATFORM}"', _register)
    if not losses:
        losses = [loss for feature, enable in _FEATURES.items() for loss in _attempt(feature, enable)]
    # Only now, since a filter may turn a warning into an exception.
    for loss in losses:
        warnings.warn(loss, stacklevel=1)


def _attempt(feature: str, enable: Callable[[], None]) -> list[str]:
    try:
        enable()
    except Exception as cause:
        return [f"vkpjrt: {feature} will not work with JAX {jax.__version__}: {cause!r}"]
    return []


def _private(module: str) -> Any:
    return importlib.import_module(f"jax._src.{module}")


class _Disguised:
    """An object with some attributes replaced, to pass a check that lists platforms by name."""

    def __init__(self, original: object, **replaced: object) -> None:
        self.__dict__.update(replaced, _original=original)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


def _register() -> None:
    plugin = {"c_api": _capsule()} if _NEEDS_A_CAPSULE else {"library_path": library_path()}
    _private("xla_bridge").register_plugin(PLATFORM, priority=_BELOW_THE_CPU, options=_OPTIONS, **plugin)


def _capsule() -> object:
    """The PJRT table, wrapped as jaxlib wraps those that it loads. ctypes never unloads a library."""
    table = ctypes.CFUNCTYPE(ctypes.c_void_p)(("GetPjrtApi", ctypes.CDLL(library_path())))()
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    return signature(("PyCapsule_New", ctypes.pythonapi))(table, _CAPSULE_NAME, None)


def _profiler() -> None:
    """JAX does this itself only for a plugin that it loads from a path."""
    if _NEEDS_A_CAPSULE:
        _private("lib")._profiler.register_plugin_profiler(_capsule())


def _registration() -> Any:
    return _private("xla_bridge")._backend_factories[PLATFORM]


def _change_registration(**fields: object) -> None:
    """Unlike an assignment, this fails on a field that is gone."""
    _private("xla_bridge")._backend_factories[PLATFORM] = dataclasses.replace(_registration(), **fields)


def _several_processes() -> None:
    """`jax.distributed.initialize` may come after this, but must come before any client is made."""
    state, bridge = _private("distributed").global_state, _private("xla_bridge")
    make_gloo, make_client = _private("lib")._jax.make_gloo_tcp_collectives, _registration().factory

    def make_linked_client() -> Any:
        if state.client is None or state.num_processes == 1:
            return make_client()
        transport = _transport.Transport()
        _OPTIONS["transport"] = transport.address
        client = make_client()
        transport.connect(client, state, lambda: bridge.make_cpu_client(make_gloo(state.client)))
        return client

    _change_registration(factory=make_linked_client)


def _prefer_a_gpu() -> None:
    """JAX reads priorities before it makes clients, so ours is made now to see what the device is."""
    if jax.config.values["jax_platforms"]:
        return
    make_client = _registration().factory
    try:
        made = [make_client()]
    except RuntimeError as cause:
        # JAX meets the same error next and keeps quiet, which is right only for a machine with no device.
        if str(cause).startswith("UNAVAILABLE"):
            return
        raise
    is_gpu = made[0].devices()[0].device_type != "CPU"
    _change_registration(
        factory=lambda: made.pop() if made else make_client(),
        priority=_ABOVE_THE_CPU if is_gpu else _BELOW_THE_CPU,
    )


def _gpu_names() -> None:
    bridge, passes_as_gpu = _private("xla_bridge"), _gpu.is_switched_on()
    _gpu.answer_to_gpu(bridge, even_on_a_cpu_driver=passes_as_gpu)
    if passes_as_gpu:
        _gpu.pass_as_gpu(bridge)


def _sharding() -> None:
    compiler, shardy = _private("compiler"), importlib.import_module("vkpjrt._shardy")
    original = compiler.backend_compile_and_load

    @functools.wraps(original)
    def backend_compile_and_load(backend: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
        if backend.platform == PLATFORM and shardy.is_wanted(module):
            module = shardy.propagated(module)
        return original(backend, module, *args, **kwargs)

    compiler.backend_compile_and_load = backend_compile_and_load


def _donation() -> None:
    _private("interpreters.mlir")._platforms_with_donation.append(PLATFORM)


def _persistent_cache() -> None:
    cache = _private("compilation_cache")
    original = cache.is_cache_used

    def disguise(argument: Any) -> Any:
        is_ours = getattr(argument, "platform", None) == PLATFORM
        return _Disguised(argument, platform="gpu") if is_ours else argument

    # Every back end calls this, so it takes whatever arguments a later JAX may pass.
    @functools.wraps(original)
    def is_cache_used(*args: Any, **kwargs: Any) -> Any:
        return original(*map(disguise, args), **{name: disguise(value) for name, value in kwargs.items()})

    cache.is_cache_used = is_cache_used


def _callbacks() -> None:
    """As on a TPU, a callback becomes `send` and `recv` ops, which any PJRT plugin can serve."""
    callback = _private("callback")
    original = callback.emit_python_callback

    @functools.wraps(original)
    def emit_python_callback(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        module = getattr(ctx, "module_context", None)
        if tuple(getattr(module, "platforms", ())) == (PLATFORM,):
            ctx = dataclasses.replace(ctx, module_context=_Disguised(module, platforms=("tpu",)))
            kwargs.pop("partitioned", None)  # The only shard is the whole array.
        return original(ctx, *args, **kwargs)

    callback.emit_python_callback = emit_python_callback
    jax.interpreters.mlir.emit_python_callback = emit_python_callback


def _borrow_rule(module: str, primitive: str, rule: str) -> None:
    """Uses another platform's rule. None is cached, since every callback needs channels of its own."""
    source = _private(module)
    jax.interpreters.mlir.register_lowering(
        getattr(source, primitive), getattr(source, rule), platform=PLATFORM, cacheable=False
    )


def _linear_algebra(name: str, function: Callable[..., Any], cacheable: bool = True) -> None:
    """Lowers a primitive as a function that takes the types of its results before its operands."""
    primitive, lower_fun = getattr(_private("lax.linalg"), f"{name}_p"), jax.interpreters.mlir.lower_fun

    def rule(ctx: Any, *operands: Any, **parameters: Any) -> Any:
        results = [jax.ShapeDtypeStruct(result.shape, result.dtype) for result in ctx.avals_out]
        return lower_fun(lambda *arrays: function(results, *arrays, **parameters))(ctx, *operands)

    jax.interpreters.mlir.register_lowering(primitive, rule, platform=PLATFORM, cacheable=cacheable)


def _linear_algebra_on_host(name: str) -> None:
    primitive = getattr(_private("lax.linalg"), f"{name}_p")
    _linear_algebra(name, functools.partial(_linalg.on_host, primitive.bind), cacheable=False)


def _ragged_dot() -> None:
    """A composite, as `chlo.ragged_dot` is in bytecode. Its decomposition is JAX's own, which is dense."""
    lax = _private("lax.lax")
    primitive, dense = lax.ragged_dot_general_p, lax._ragged_dot_general_impl

    def composite(*operands: jax.Array, **parameters: Any) -> Any:
        numbers, precision = parameters["ragged_dot_dimension_numbers"], parameters["precision"]
        contracting, batching = numbers.dot_dimension_numbers
        lists = (*batching, *contracting, numbers.lhs_ragged_dimensions, numbers.rhs_group_dimensions)
        # A dot algorithm gets the operands' full precision, which is at least what it asks for.
        levels = [it.name for it in precision] if isinstance(precision, tuple) else ["HIGHEST"] * 2
        return jax.lax.composite(lambda *arrays, **_: dense(*arrays, **parameters), "chlo.ragged_dot", 1)(
            *operands,
            ragged_dot_dimension_numbers=tuple(np.array(axes, np.int64) for axes in lists),
            precision_config=("DEFAULT", "DEFAULT") if precision is None else tuple(levels),
        )

    mlir = jax.interpreters.mlir

    def rule(ctx: Any, *operands: Any, **parameters: Any) -> Any:
        # JAX's composites are not valid in a module that has symbolic sizes.
        function = dense if ctx.module_context.shape_poly_state.dim_vars else composite
        return mlir.lower_fun(function, multiple_results=False)(ctx, *operands, **parameters)

    mlir.register_lowering(primitive, rule, platform=PLATFORM)


def _export() -> None:
    _private("export._export")._CUSTOM_CALL_TARGETS_GUARANTEED_STABLE.update(_linalg.CUSTOM_CALLS)


_FEATURES: dict[str, Callable[[], None]] = {
    # JAX then keeps our error, and shows it when the user asks for "vulkan".
    "starting without a Vulkan driver": lambda: _change_registration(fail_quietly=True),
    # Or JAX logs a line at every start, whichever back end is used.
    "starting quietly": lambda: _change_registration(experimental=False),
    "several processes": _several_processes,
    "choosing a Vulkan GPU by default": _prefer_a_gpu,
    'the name "gpu"': _gpu_names,
    'default_device("vulkan")': lambda: _gpu.accept_as_default_device(_private("config")),
    "DLPack": lambda: _dlpack.export_through_the_cpu(
        _private("array").ArrayImpl, _private("typing").DLDeviceType, PLATFORM
    ),
    "kernels in jax.profiler": _profiler,
    "fast sharded programs": _sharding,
    "pbroadcast": lambda: _borrow_rule("lax.parallel", "pbroadcast_p", "_pbroadcast_lowering"),
    "buffer donation": _donation,
    "the persistent compilation cache": _persistent_cache,
    "Python callbacks": _callbacks,
    "debug.callback": lambda: _borrow_rule("debugging", "debug_callback_p", "debug_callback_lowering"),
    "debug.print": lambda: _borrow_rule("debugging", "debug_print_p", "debug_print_lowering_rule"),
    "checkify": lambda: _borrow_rule("checkify", "check_p", "check_lowering_rule"),
    "device_put inside jit": lambda: _borrow_rule("dispatch", "device_put_p", "_tpu_gpu_device_put_lowering"),
    "fast ragged_dot": _ragged_dot,
    "fast LU": lambda: _linear_algebra("lu", _linalg.lu),
    "pivoted QR": lambda: _linear_algebra("geqp3", _linalg.pivoted_qr),
    "eigh": lambda: _linear_algebra("eigh", _linalg.eigh),
    "SVD": lambda: _linear_algebra("svd", _linalg.svd),
    "pivoting in tridiagonal_solve": lambda: _linear_algebra("tridiagonal_solve", _tridiagonal.solve),
    "eig": lambda: _linear_algebra_on_host("eig"),
    "hessenberg": lambda: _linear_algebra_on_host("hessenberg"),
    "schur": lambda: _linear_algebra_on_host("schur"),
    "tridiagonal": lambda: _linear_algebra_on_host("tridiagonal"),
    "exporting linear algebra": _export,
}
