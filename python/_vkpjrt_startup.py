"""Lets `jax.default_device("vulkan")` be a process's first call to JAX.

JAX checks that name before it loads any plug-in, so vkpjrt.pth imports this when Python starts. It is outside
the package, and imports nothing, so that a program that never uses JAX pays almost nothing.
"""

import sys


class _Watcher:
    """Finds no module. Among JAX's own imports, it sees the first after the option is defined."""

    def __init__(self) -> None:
        self._is_done = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if self._is_done or not name.startswith("jax."):
            return
        config = sys.modules.get("jax._src.config")
        if not hasattr(config, "default_device"):
            return
        self._is_done = True
        try:
            from vkpjrt._gpu import accept_as_default_device

            accept_as_default_device(config)
        except Exception:
            # `import jax` must not fail. The plug-in tries again when JAX loads it, and warns then.
            return


sys.meta_path.insert(0, _Watcher())
