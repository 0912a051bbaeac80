"""Running compiled programs: order, donation, and what JAX can ask about them."""

import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import serialize_executable

import vkpjrt
from helpers import assert_matches_cpu, driver, parent_only, random, run, run_python, run_tests


def test_100_queued_runs_each_see_their_own_input():
    weights = random((64, 64), np.int32)
    function = jax.jit(lambda x, w: (x @ w).sum(0) + x[0])
    inputs = [random((64, 64), np.int32, seed) for seed in range(100)]
    on_device = jax.device_put(weights)
    results = [function(x, on_device) for x in inputs]
    for x, result in zip(inputs, results, strict=True):
        np.testing.assert_array_equal(result, (x @ weights).sum(0, dtype=np.int32) + x[0])


def test_donation_reuses_the_memory():
    x = jax.device_put(np.arange(1000.0))
    address = x.unsafe_buffer_pointer()
    y = jax.jit(lambda x: x + 1, donate_argnums=0)(x)
    assert x.is_deleted()
    assert y.unsafe_buffer_pointer() == address
    np.testing.assert_array_equal(y, np.arange(1000.0) + 1)


def test_a_donated_array_is_overwritten_only_after_its_readers():
    read, overwrite = jax.jit(lambda x: x[::-1] * 2), jax.jit(lambda x: x[::-1] + 1, donate_argnums=0)
    expected = np.arange(100_000, dtype=np.int32)
    x, seen = jax.device_put(expected), []
    for _ in range(20):
        seen.append(read(x))
        x = overwrite(x)
    for result in seen:
        np.testing.assert_array_equal(result, expected[::-1] * 2)
        expected = expected[::-1] + 1


def test_donated_arguments_that_swap_places():
    x, y = jax.jit(lambda x, y: (y, x), donate_argnums=(0, 1))(jnp.zeros(5), jnp.ones(5))
    assert (x.tolist(), y.tolist()) == ([1] * 5, [0] * 5)


def test_deleting_an_argument_does_not_disturb_its_run():
    x = jax.device_put(np.ones((256, 256), np.float32))
    y = x @ x
    x.delete()
    jax.device_put(np.zeros((256, 256), np.float32))
    np.testing.assert_array_equal(y, 256)


def test_threads_share_an_executable():
    function = jax.jit(lambda x: (x * 3).sum())
    with ThreadPoolExecutor(4) as pool:
        sums = list(pool.map(lambda index: function(np.full(100, index)).item(), range(100)))
    assert sums == [300 * index for index in range(100)]


def test_programs_without_arguments_results_or_elements():
    assert jax.jit(lambda: jnp.arange(3))().tolist() == [0, 1, 2]
    assert jax.jit(lambda x: None, keep_unused=True)(1.0) is None
    assert_matches_cpu(lambda x: (x + 1, x.sum(0)), random((0, 3)))


@pytest.mark.parametrize("length", [1, 3, 7, 1001])
def test_narrow_elements_of_odd_length(length):
    def function(x, y, flags):
        return jnp.where(flags, x + y, x), (x > y) ^ flags, jnp.concatenate([flags, ~flags])

    x, y = random(length, np.float16), random(length, np.float16, seed=1)
    assert_matches_cpu(function, x, y, random(length, bool))


def test_what_a_compiled_program_says_about_itself():
    x = np.ones((32, 32), np.float32)
    compiled = jax.jit(lambda x, y: x @ y + x, donate_argnums=0).lower(x, x).compile()
    memory = compiled.memory_analysis()
    assert (memory.argument_size_in_bytes, memory.output_size_in_bytes) == (2 * x.nbytes, x.nbytes)
    assert memory.alias_size_in_bytes == x.nbytes
    assert memory.generated_code_size_in_bytes > 0
    assert 2 * 32**3 <= compiled.cost_analysis()["flops"] <= 3 * 32**3
    assert "dot" in compiled.as_text()
    assert compiled.output_formats.layout.major_to_minor == (0, 1)


def test_a_serialized_executable_runs():
    constant, x = random(5000), random(5000, seed=1)
    compiled = jax.jit(lambda x: x + constant).lower(x).compile()
    loaded = serialize_executable.deserialize_and_load(*serialize_executable.serialize(compiled))
    np.testing.assert_array_equal(loaded(x), x + constant)
    assert loaded.runtime_executable().fingerprint == compiled.runtime_executable().fingerprint
    assert "add" in loaded.as_text()


def test_an_exported_function_runs():
    x = random((4, 3))
    exported = jax.export.export(jax.jit(lambda x: jnp.matmul(*jnp.linalg.qr(x))))(x)
    np.testing.assert_allclose(exported.call(x), x, atol=1e-5)


def test_an_unsupported_op_is_named_with_its_source_line():
    call = jax.ffi.ffi_call("no_such_kernel", jax.ShapeDtypeStruct((3,), np.float32))
    with pytest.raises(
        jax.errors.JaxRuntimeError, match=r"(?s)UNIMPLEMENTED(?=.*no_such_kernel)(?=.*test_execution\.py)"
    ):
        jax.jit(lambda x: call(x))(np.ones(3, np.float32))


def test_running_out_of_memory_is_an_error_that_passes():
    with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED"):
        jax.jit(lambda x: jnp.full((2**31 - 1,), x))(np.float32(1)).block_until_ready()
    assert (jnp.ones(2) + 1).tolist() == [2, 2]


@parent_only
def test_on_swiftshader():
    run_tests(__file__, "-k", "narrow or queued or donat", **driver("swiftshader"))


@parent_only
def test_jax_persistent_cache_hits(tmp_path):
    code = """
        hits = []
        jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("/cache_hits")))
        print(jax.jit(lambda x: x * 2 + 1)(np.arange(3)), sum(hits))
    """
    variables = {"JAX_COMPILATION_CACHE_DIR": tmp_path, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0}
    outputs = [run_python(code, **variables) for _ in range(2)]
    assert [output.stdout + output.stderr for output in outputs] == ["[1 3 5] 0\n", "[1 3 5] 1\n"]


@parent_only
def test_exit_with_work_in_flight():
    code = """
        step = jax.jit(lambda x: jnp.tanh(x @ x))
        x = jnp.ones((256, 256))
        for _ in range(50):
            x = step(x)
    """
    done = run_python(code)
    assert done.stdout + done.stderr == ""


@parent_only
def test_pypjrt_conformance():
    report = run(sys.executable, "-m", "pypjrt.conform", vkpjrt.library_path(), "-v").stdout
    assert " 0 FAIL" in report
    assert "[11, 22, 33, 44]" in report
