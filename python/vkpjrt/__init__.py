"""Runs JAX on any Vulkan device. Once this package is installed, `jax.devices("vulkan")` works."""

import os
import sys
from pathlib import Path

__all__ = ["library_path"]

_LIBRARY = {"win32": "vkpjrt.dll", "darwin": "libvkpjrt.dylib"}.get(sys.platform, "libvkpjrt.so")


def library_path() -> str:
    """The path of the shared library, for PJRT hosts and for ctypes. VKPJRT_LIBRARY overrides it."""
    path = Path(os.environ.get("VKPJRT_LIBRARY") or Path(__file__).with_name(_LIBRARY))
    if not path.is_file():
        raise FileNotFoundError(
            f"{path} does not exist: install vkpjrt with pip, or set VKPJRT_LIBRARY to a built library"
        )
    return str(path.absolute())
