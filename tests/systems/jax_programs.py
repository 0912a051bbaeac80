"""A few programs on "vulkan" against JAX's CPU back end, for a Python that has only the wheel."""

import tempfile
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

warnings.filterwarnings("error", "vkpjrt")
PROGRAMS = {
    "gradient": jax.grad(lambda x: jnp.tanh(x @ x / 8).sum()),
    "softmax": jax.nn.softmax,
    "sort": jnp.sort,
    "scan": lambda x: jax.lax.scan(lambda total, row: (jnp.tanh(total + row),) * 2, x[0], x)[1],
    "bf16": lambda x: (x.astype(jnp.bfloat16) * 2).astype(jnp.float32),
    "callback": lambda x: jax.pure_callback(np.sin, jax.ShapeDtypeStruct(x.shape, x.dtype), x),
}


def profiled_kernels(function, x):
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            function(x).block_until_ready()
        (file,) = Path(folder).rglob("*.xplane.pb")
        profile = jax.profiler.ProfileData.from_serialized_xspace(file.read_bytes())
    plane = profile.find_plane_with_name("/device:GPU:0")
    return [event.name for line in plane.lines for event in line.events]


if __name__ == "__main__":
    # As the first call to JAX, this needs the wheel's vkpjrt.pth.
    with jax.default_device("vulkan"):
        devices = [jnp.zeros(1).device, jax.devices("cpu")[0]]
    assert devices[0].platform == "vulkan"
    x = np.random.default_rng(0).standard_normal((32, 32), dtype=np.float32)
    for name, function in PROGRAMS.items():
        actual, expected = (jax.jit(function)(jax.device_put(x, device)) for device in devices)
        assert actual.devices() == {devices[0]}
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5, err_msg=name)
    kernels = profiled_kernels(jax.jit(lambda x: x @ x), jax.device_put(x, devices[0]))
    assert any("tensor<32x32xf32>" in name for name in kernels), kernels
    # The process exits with this in flight.
    jax.jit(lambda x: jax.lax.fori_loop(0, 1000, lambda _, y: jnp.tanh(y @ x), x))(
        jax.device_put(x, devices[0])
    )
    print(f"{len(PROGRAMS)} programs agree")
