"""The Python names of release 1, and those that it gave to JAX.

Every test here passes on release 1. If one fails, fix the package.
"""

import importlib
from pathlib import Path

import jax
import numpy as np
import pytest

import vkpjrt


def test_library_path(tmp_path, monkeypatch):
    assert "library_path" in vkpjrt.__all__
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VKPJRT_LIBRARY", "other.so")
    with pytest.raises(FileNotFoundError):
        vkpjrt.library_path()
    Path("other.so").touch()
    assert vkpjrt.library_path() == str(Path.cwd() / "other.so")


def test_the_package_is_typed_and_is_a_jax_plugin():
    assert Path(vkpjrt.__file__).with_name("py.typed").is_file()
    assert callable(importlib.import_module("jax_plugins.vkpjrt").initialize)


def test_a_device():
    (device,) = jax.devices("vulkan")
    assert (device.platform, device.device_type, str(device)) == ("vulkan", "CPU", "vulkan:0")
    assert "llvmpipe" in device.device_kind
    assert "Mesa" in device.driver
    assert [it.kind for it in device.addressable_memories()] == ["device", "pinned_host", "unpinned_host"]
    assert {"bytes_in_use", "peak_bytes_in_use", "bytes_limit", "num_allocs"} <= device.memory_stats().keys()


def test_a_compiled_function():
    x = jax.device_put(np.float32([[1, 2], [3, 4]]), jax.devices("vulkan")[0])
    compiled = jax.jit(lambda x: x @ x).lower(x).compile()
    assert compiled(x).tolist() == [[7, 10], [15, 22]]
    assert compiled.memory_analysis().argument_size_in_bytes == 16
    assert min(compiled.cost_analysis()[key] for key in ("flops", "dispatches")) >= 1
