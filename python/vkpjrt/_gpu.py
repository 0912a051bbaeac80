"""Serves JAX code that asks for a GPU by name.

JAX's own table of aliases is left alone: it would also give us CUDA's lowering rules.
"""

import functools
import os
from typing import Any

import jax

PLATFORM = "vulkan"
SWITCH = "VKPJRT_PASS_AS_GPU"


def is_switched_on() -> bool:
    value = os.environ.get(SWITCH, "").lower()
    if value not in ("", "0", "false", "off", "1", "true", "on"):
        raise ValueError(f"{SWITCH} takes true or false, not {value!r}")
    return value in ("1", "true", "on")


def answer_to_gpu(bridge: Any, even_on_a_cpu_driver: bool) -> None:
    """Makes "gpu" mean our back end where it would otherwise be an error."""
    original = bridge.canonicalize_platform

    @functools.wraps(original)
    def canonicalize_platform(platform: str) -> Any:
        try:
            return original(platform)
        except RuntimeError:
            ours = bridge.backends().get(PLATFORM) if platform == "gpu" else None
            if ours is None or not (even_on_a_cpu_driver or ours.devices()[0].device_type != "CPU"):
                raise
            return PLATFORM

    bridge.canonicalize_platform = canonicalize_platform


def accept_as_default_device(config: Any) -> None:
    option = config.default_device
    parse = option._parser
    option._parser = lambda value: value if isinstance(value, str) and value == PLATFORM else parse(value)


def pass_as_gpu(bridge: Any) -> None:
    """Changes the names that libraries read. JAX lowers by the client's platform, which stays as it is."""
    platform, default_backend = jax.Device.platform, jax.default_backend
    register_callback, factories = bridge.register_plugin_callbacks, bridge._backend_factories
    others = set(bridge.expand_platform_alias("gpu"))
    _ = bridge._backends  # If a release of JAX lacks it, this fails now, before anything is patched.

    def disguise(name: str) -> str:
        """Beside a CUDA or ROCm back end, the name is theirs. `backends()` would take a lock."""
        return "gpu" if name == PLATFORM and others.isdisjoint(bridge._backends) else name

    def stand_in(**_: object) -> None:
        """For `JAX_PLATFORMS=gpu` and `numpyro.set_platform("cuda")`, once every plugin has registered."""
        asked = (jax.config.values["jax_platforms"] or "").split(",")
        missing = [
            name
            for name in asked
            if name in ("gpu", "cuda", "rocm")
            and factories.keys().isdisjoint(bridge.expand_platform_alias(name))
        ]
        if missing:
            names = [PLATFORM if name in missing else name for name in asked]
            jax.config.update("jax_platforms", ",".join(dict.fromkeys([*names, "cpu"])))

    jax.Device.platform = property(lambda device: disguise(platform.__get__(device)))
    jax.default_backend = functools.wraps(default_backend)(lambda: disguise(default_backend()))
    register_callback(stand_in)
