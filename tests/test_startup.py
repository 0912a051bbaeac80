"""How JAX starts with the package installed."""

import os
from pathlib import Path

import jax
import pytest

from helpers import driver, run_python


def test_a_cpu_driver_is_the_default_only_when_asked_for():
    code = "print(jax.default_backend(), jax.devices('vulkan')[0].device_type)"
    unasked = run_python(code, JAX_PLATFORMS=None)
    assert unasked.stdout + unasked.stderr == "cpu CPU\n"
    assert run_python(code, JAX_PLATFORMS="vulkan").stdout == "vulkan CPU\n"


def test_a_gpu_is_the_default():
    """RADV's null device says that it is a GPU. It cannot run anything."""
    variables = {"JAX_PLATFORMS": None, "RADV_FORCE_FAMILY": "navi21", "VK_INSTANCE_LAYERS": None}
    assert run_python("print(jax.default_backend())", **variables, **driver("radv")).stdout == "vulkan\n"


def test_without_a_driver_jax_starts_and_says_what_to_install():
    code = """
        print(jnp.arange(3).sum(), jax.default_backend())
        jax.devices("vulkan")
    """
    done = run_python(code, status=1, JAX_PLATFORMS=None, VK_ICD_FILENAMES="/no/such/driver.json")
    assert done.stdout == "3 cpu\n"
    assert "mesa-vulkan-drivers" in done.stderr


def test_a_bad_setting_is_named():
    assert "sometimes" in run_python("jax.devices()", status=1, VKPJRT_STAGING="sometimes").stderr


def test_a_private_name_that_is_gone_costs_one_feature():
    code = """
        from jax._src import debugging
        del debugging.debug_print_lowering_rule
        x = jnp.arange(3)
        print(jax.jit(lambda x: x + 1, donate_argnums=0)(x), x.is_deleted())
    """
    done = run_python(code)
    assert done.stdout == "[1 2 3] True\n"
    assert done.stderr.count("Warning: vkpjrt") == 1
    assert "debug.print will not work" in done.stderr


def test_the_validation_layer_is_loaded():
    """Otherwise no test could fail on its messages."""
    if "VK_INSTANCE_LAYERS" not in os.environ:
        pytest.skip("VK_INSTANCE_LAYERS does not ask for the layer")
    jax.devices("vulkan")
    assert "libVkLayer_khronos_validation" in Path("/proc/self/maps").read_text()
