"""How JAX starts with the package installed."""

import json
import os
from pathlib import Path

import jax
import pytest

from helpers import ROOT, driver, run_python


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


def test_a_bad_setting_does_not_send_work_to_the_cpu_silently():
    done = run_python("print(jax.default_backend())", JAX_PLATFORMS=None, VKPJRT_STAGING="sometimes")
    assert done.stdout == "cpu\n"
    assert "sometimes" in done.stderr


def test_the_options_of_a_distributed_job():
    option = "JAX_PJRT_CLIENT_CREATE_OPTIONS"
    assert run_python("print(*jax.devices())", **{option: "node_id:0;num_nodes:1"}).stdout == "vulkan:0\n"
    assert "over 2 processes" in run_python("jax.devices()", status=1, **{option: "num_nodes:2"}).stderr


def test_without_the_library_jax_starts_and_warns():
    done = run_python("print(jax.default_backend())", JAX_PLATFORMS=None, VKPJRT_LIBRARY="/no/such.so")
    assert done.stdout == "cpu\n"
    assert 'Warning: vkpjrt: the platform "vulkan" will not work' in done.stderr
    assert "/no/such.so" in done.stderr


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


@pytest.mark.slow
def test_jax_keeps_working_without_any_one_private_name():
    """Hides each name that the package looks up, in a process of its own."""
    uses = {path: path.read_text().count("_src") for path in (ROOT / "python").rglob("*.py")}
    # `_private`, and the start-up hook, which may import nothing and does nothing if its name is gone.
    users = sorted((path.name, count) for path, count in uses.items() if count)
    assert users == [("_jax.py", 1), ("_vkpjrt_startup.py", 1)]
    code = """
        import importlib, json, multiprocessing, warnings
        from vkpjrt import _jax

        def start_without(hidden):
            used = set()

            class Module:
                def __init__(self, name):
                    vars(self)["module"] = importlib.import_module(f"jax._src.{name}")

                def __getattr__(self, name):
                    used.add(name)
                    if name == hidden:
                        raise AttributeError(name)
                    return getattr(self.module, name)

                def __setattr__(self, name, value):
                    setattr(self.module, name, value)

            _jax._private = Module
            with warnings.catch_warnings(record=True) as caught:
                device = jax.devices("cpu" if hidden == "register_plugin" else "vulkan")[0]
            assert (jax.device_put(np.arange(3), device) + 1).tolist() == [1, 2, 3]
            return used, [str(warning.message) for warning in caught]

        with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            names, complaints = pool.apply(start_without, [None])
            assert not complaints, complaints
            print(json.dumps({name: pool.apply(start_without, [name])[1] for name in names}))
    """
    warnings = json.loads(run_python(code, JAX_PLATFORMS=None, VK_INSTANCE_LAYERS=None).stdout)
    assert {"register_plugin", "is_cache_used", "geqp3_p"} <= set(warnings)
    for name, messages in warnings.items():
        # Four features change the registration.
        assert len(messages) == (4 if name == "_backend_factories" else 1), name
        assert all(name in message for message in messages)


def test_the_validation_layer_is_loaded():
    """Otherwise no test could fail on its messages."""
    if "VK_INSTANCE_LAYERS" not in os.environ:
        pytest.skip("VK_INSTANCE_LAYERS does not ask for the layer")
    jax.devices("vulkan")
    assert "libVkLayer_khronos_validation" in Path("/proc/self/maps").read_text()
