"""JAX code that asks for a GPU by name, and JAX's profiler."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from helpers import ROOT, driver, run, run_python

NO_LAYER = {"VK_INSTANCE_LAYERS": None}


def test_gpu_means_our_gpus():
    """RADV's null device says that it is a GPU. It cannot run anything."""
    code = "print(*jax.devices('gpu'), jax.devices('gpu')[0].platform, jax.default_backend())"
    done = run_python(code, JAX_PLATFORMS=None, RADV_FORCE_FAMILY="navi21", **NO_LAYER, **driver("radv"))
    assert done.stdout == "vulkan:0 vulkan vulkan\n"


def test_a_cpu_driver_is_no_gpu():
    if jax.devices("vulkan")[0].device_type != "CPU":
        pytest.skip("the device is a GPU")
    with pytest.raises(RuntimeError, match="'gpu' requested"):
        jax.devices("gpu")


def test_the_default_device_by_name():
    device, cpu = jax.devices("vulkan")[0], jax.devices("cpu")[0]
    with jax.default_device("cpu"):
        with jax.default_device("vulkan"):
            assert (jnp.arange(3) + 1).device == device
        assert (jnp.arange(3) + 1).device == cpu
    with pytest.raises(ValueError, match="platform name"):
        jax.default_device("vulcan")


def test_the_default_device_by_name_as_the_first_call():
    """`addsitedir` reads vkpjrt.pth, as Python does at its start where the wheel is installed."""
    code = f"""if True:
        import site, sys
        site.addsitedir({str(ROOT / "python")!r})
        assert not {{"jax", "vkpjrt"}} & sys.modules.keys()
        import jax
        assert "vkpjrt._jax" not in sys.modules
        with jax.default_device("vulkan"):
            print((jax.numpy.arange(3) + 1).device, jax.default_backend())
        print(jax.numpy.arange(3).device.platform)
    """
    assert run(sys.executable, "-c", code, JAX_PLATFORMS="cpu,vulkan").stdout == "vulkan:0 cpu\ncpu\n"


def test_passing_as_a_gpu():
    """`numpyro.set_platform("cuda")` sets the platforms in this way. CUDA's own rules must not be used."""
    code = """
        jax.config.update("jax_platforms", "cuda")
        (device,) = jax.devices("gpu")
        print(device, device.platform, jax.default_backend(), jax.devices("cpu")[0].platform)
        with jax.default_device("gpu"), jax.set_mesh(jax.make_mesh((1,), ("i",))):
            x = jnp.ones(2)
            solve = jax.jit(lambda x: jnp.linalg.solve(2 * jnp.eye(2), x), donate_argnums=0)
            y = solve(x)
            jax.debug.print("{}", y)
        jax.effects_barrier()
        print(x.is_deleted(), y.devices() == {device}, np.from_dlpack(y))
    """
    done = run_python(code, VKPJRT_PASS_AS_GPU="true", VKPJRT_LOG="warning", **NO_LAYER)
    assert done.stdout + done.stderr == "vulkan:0 gpu gpu cpu\n[0.5 0.5]\nTrue True [0.5 0.5]\n"


def test_the_profiler_shows_each_kernel_within_the_hosts_time(tmp_path):
    function = jax.jit(lambda x: jnp.tanh(x @ x))
    x = jax.device_put(np.eye(33, dtype=np.float32), jax.devices("vulkan")[0])
    function(x).block_until_ready()
    with jax.profiler.trace(tmp_path), jax.profiler.TraceAnnotation("twice"):
        y = function(function(x)).block_until_ready()
    np.testing.assert_allclose(y, function(function(x)))

    (file,) = tmp_path.rglob("*.xplane.pb")
    profile = jax.profiler.ProfileData.from_file(str(file))

    def events(plane):
        return [event for line in profile.find_plane_with_name(plane).lines for event in line.events]

    (outer,) = (event for event in events("/host:CPU") if event.name == "twice")
    products = [event for event in events("/device:GPU:0") if "tensor<33x33xf32> by gem" in event.name]
    assert len(products) == 2
    for product in products:
        assert outer.start_ns < product.start_ns < product.end_ns < outer.end_ns
        assert int(dict(product.stats)["flops"]) >= 2 * 33**3
