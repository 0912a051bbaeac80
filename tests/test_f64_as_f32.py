"""The setting `f64_as_f32`, on SwiftShader, which has no 64-bit floats."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from helpers import assert_close, driver, parent_only, random, run_on, run_python, run_tests

with_the_setting = pytest.mark.skipif("VKPJRT_F64_AS_F32" not in os.environ, reason="runs in a child process")
THIRD = "print(repr(float(jax.jit(lambda x: x / 3)(np.float64(1)))))"


@parent_only
def test_on_a_device_without_f64():
    run_tests(__file__, "-k", "child", VKPJRT_F64_AS_F32=1, JAX_ENABLE_X64=1, **driver("swiftshader"))


@parent_only
def test_it_is_opt_in_and_warns_and_leaves_other_devices_alone():
    common = {"JAX_ENABLE_X64": 1, "VKPJRT_LOG": "warning"}
    assert "the setting f64_as_f32" in run_python(THIRD, status=1, **common, **driver("swiftshader")).stderr
    both = "jax.jit(jnp.cos)(np.float32(1));" + THIRD
    narrow = run_python(both, VKPJRT_F64_AS_F32=1, **common, **driver("swiftshader"))
    assert float(narrow.stdout) == float(np.float32(1 / 3))
    assert narrow.stderr.count("computes its f64 in f32") == 1
    wide = run_python(THIRD, VKPJRT_F64_AS_F32=1, **common)
    assert float(wide.stdout) == 1 / 3 and "in f32" not in wide.stderr


@parent_only
def test_a_client_whose_devices_differ():
    """Each device keeps its own precision, so a program with f64 cannot span both kinds, in either order."""
    code = """
        import pytest
        wide, narrow = sorted(jax.devices("vulkan"), key=lambda device: "SwiftShader" in device.device_kind)
        third, rounded = jax.jit(lambda x: x / 3), float(np.float32(1 / 3))
        assert third(jax.device_put(np.ones(2), narrow)).tolist() == [rounded] * 2
        assert third(jax.device_put(np.ones(2), wide)).tolist() == [1 / 3] * 2

        for devices in ([wide, narrow], [narrow, wide]):
            rows = jax.NamedSharding(jax.sharding.Mesh(devices, "i"), jax.P("i"))
            with pytest.raises(jax.errors.JaxRuntimeError, match="INVALID_ARGUMENT.*f64_as_f32"):
                third(jax.device_put(np.ones(2), rows))
            assert jax.jit(jnp.sum)(jax.device_put(np.float32([1, 2]), rows)) == 3
    """
    run_python(code, VKPJRT_F64_AS_F32=1, JAX_ENABLE_X64=1, **driver("mesa26", "swiftshader"))


@with_the_setting
def test_child_rounds_as_a_conversion_does():
    """Every exponent near those of f32, with ties, and then all the rest."""
    singles = random(4000, np.uint32).view(np.float32)
    with np.errstate(all="ignore"):
        ties = singles.astype(np.float64).view(np.uint64) | np.uint64(1 << 28)
        small = np.arange(-9, 9) * 2.0**-150
        special = [0, -0.0, np.inf, -np.inf, np.nan, 2.0**128 - 2.0**103, 2.0**-126 - 2.0**-150]
        anything = [ties, ties + np.uint64(1), ties - np.uint64(1), random(1000, np.uint64)]
        x = np.concatenate([small, special, *(bits.view(np.float64) for bits in anything)])
        expected = x.astype(np.float32).astype(np.float64)
    actual = run_on("vulkan", lambda x: x[::-1], x)[::-1]
    np.testing.assert_array_equal(actual, expected, strict=True)
    np.testing.assert_array_equal(np.signbit(actual), np.signbit(x))


@with_the_setting
def test_child_constants_loops_complex_numbers_bits_and_callbacks():
    table = random(2000, np.float64)

    def function(x, z):
        looped = jax.lax.fori_loop(0, 3, lambda _, y: jnp.sin(y) + 0.1, x)
        doubled = jax.pure_callback(lambda y: y * 2, x, x)
        uniform = jax.random.uniform(jax.random.key(0), (4,), jnp.float64)
        return looped, doubled, uniform, (x[:, None] * table).max(1), z * (1 + 2j)

    arguments = random(4, np.float64), random(3, np.complex128)
    for pair in zip(run_on("vulkan", function, *arguments), run_on("cpu", function, *arguments), strict=True):
        assert_close(*pair, rtol=1e-6, atol=1e-6)
