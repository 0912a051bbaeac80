"""A few programs on "vulkan" against JAX's CPU back end, for a Python that has only the wheel."""

import warnings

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

if __name__ == "__main__":
    devices = [jax.devices(platform)[0] for platform in ("vulkan", "cpu")]
    x = np.random.default_rng(0).standard_normal((32, 32), dtype=np.float32)
    for name, function in PROGRAMS.items():
        actual, expected = (jax.jit(function)(jax.device_put(x, device)) for device in devices)
        assert actual.devices() == {devices[0]}
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5, err_msg=name)
    # The process exits with this in flight.
    jax.jit(lambda x: jax.lax.fori_loop(0, 1000, lambda _, y: jnp.tanh(y @ x), x))(
        jax.device_put(x, devices[0])
    )
    print(f"{len(PROGRAMS)} programs agree")
