"""Runs JAX on any Vulkan device. Once this package is installed, `jax.devices("vulkan")` works."""

import os
from pathlib import Path

__all__ = ["library_path"]


def library_path() -> str:
    """The path of libvkpjrt.so, for PJRT hosts and for ctypes. VKPJRT_LIBRARY overrides it."""
    path = Path(os.environ.get("VKPJRT_LIBRARY") or Path(__file__).with_name("libvkpjrt.so"))
    if not path.is_file():
        raise FileNotFoundError(
            f"{path} does not exist: install vkpjrt with pip, or set VKPJRT_LIBRARY to a built library"
        )
    return str(path.absolute())
