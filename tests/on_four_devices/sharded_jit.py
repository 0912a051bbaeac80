"""Sharded `jit`: what is partitioned, what it moves, and what is gathered."""

import functools
import logging
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import serialize_executable, topologies
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import several_devices
from helpers import assert_close, random, run_on
from vkpjrt import _shardy


@functools.cache
def mesh():
    return Mesh(np.reshape(jax.devices("vulkan"), (2, 2)), ("x", "y"))


def on(*spec):
    return NamedSharding(mesh(), P(*spec))


def received_bytes(function, arguments, shardings, **options):
    """Also checks the results."""
    compiled = jax.jit(function, in_shardings=shardings, **options).lower(*arguments).compile()
    actual = jax.tree.map(np.asarray, compiled(*arguments))
    jax.tree.map(functools.partial(assert_close, atol=1e-4), actual, run_on("cpu", function, *arguments))
    return compiled.cost_analysis()["bytes_received"]


ALL = ("x", "y")


def test_operations_that_need_no_other_device():
    def function(x):
        square = x @ x.mT + 8 * jnp.eye(8)
        y = jax.nn.gelu(jnp.linalg.cholesky(square), approximate=False).reshape(4, 2, 32)
        y = jnp.concatenate(
            [jnp.sort(y)[..., ::3], jnp.cumsum(y, 2), jnp.pad(y, [(0, 0), (0, 0), (1, 2)])], 2
        )
        y = lax.conv(y, jnp.ones((3, 2, 2)), (1,), "SAME")
        return lax.top_k(y, 2)[0], abs(jnp.fft.rfft(x)), jnp.take_along_axis(x, x.argmax(1, keepdims=True), 1)

    assert received_bytes(function, [random((4, 8, 8))], on(ALL)) == 0


@pytest.mark.parametrize(
    ("source", "result", "elements"),
    [
        ((ALL,), (), 48),
        ((ALL,), (None, ALL), 12),
        (("x", "y"), ("y", "x"), 16),
        (("x",), (ALL,), 0),
        ((), (None, "y"), 0),
    ],
)
def test_a_reshard_moves_only_what_a_device_lacks(source, result, elements):
    assert (
        received_bytes(jnp.negative, [random((8, 8))], on(*source), out_shardings=on(*result)) == 4 * elements
    )


@pytest.mark.parametrize(("result", "elements"), [((), 96), ((ALL,), 48)])
def test_a_product_over_a_sharded_depth_is_an_all_reduce_or_a_reduce_scatter(result, elements):
    operands, shardings = [random((8, 16)), random((16, 8), seed=1)], (on(None, ALL), on(ALL))
    assert received_bytes(jnp.dot, operands, shardings, out_shardings=on(*result)) == 4 * elements


def test_a_sharded_table_is_not_gathered():
    def function(table, rows):
        found, gradient = jax.vjp(lambda table: table.at[rows].get(mode="clip"), table)
        return found, gradient(found)[0], table.at[rows].set(1.0)

    table, rows = random((1024, 4)), np.int32([5, 1023, 256, 255, 5, 2000, -1, 700])
    assert received_bytes(function, [table, rows], (on(ALL), on())) < table.nbytes / 16


def test_reducers_of_several_values_and_starting_values():
    def function(x):
        return (
            x.argmax(0),
            x.max(),
            lax.reduce(x, 5.0, lax.add, (0, 1)),
            (x > 2).any(),
            jnp.ones(3).at[x.argmin(1) % 3].add(1),
        )

    assert received_bytes(function, [random((8, 6))], on("x", "y")) > 0


def test_sizes_that_the_mesh_does_not_divide():
    def function(x):
        odd = lax.with_sharding_constraint(x[:7, :6] * 2, on("x", "y"))
        return lax.with_sharding_constraint(odd.T, on(ALL)) @ odd

    x = random((8, 8))
    assert_close(
        np.asarray(jax.jit(function, in_shardings=on(ALL))(x)), 4 * x[:7, :6].T @ x[:7, :6], atol=1e-4
    )


def test_a_sum_stays_unreduced_until_it_is_asked_for():
    with jax.set_mesh(Mesh(mesh().devices, ALL, axis_types=(AxisType.Explicit,) * 2)):
        x, w = (
            jax.device_put(np.arange(8.0).reshape(2, 4), P(None, "y")),
            jax.device_put(np.ones((4, 2)), P("y")),
        )
        twice = jax.jit(lambda x, w: (lambda y: y + y)(jnp.dot(x, w, out_sharding=P(unreduced={"y"}))))
        assert twice.lower(x, w).compile().cost_analysis()["bytes_received"] == 0
        terms = twice(x, w)
        assert [np.asarray(shard.data)[0, 0] for shard in terms.addressable_shards] == [2, 10, 2, 10]
        assert jax.reshard(terms, P()).tolist() == [[12, 12], [44, 44]]


def test_jax_is_told_that_there_is_no_text():
    assert jax.jit(jnp.sum, in_shardings=on(ALL)).lower(random((4,))).compile().as_text() is None


def test_a_value_becomes_unreduced():
    with jax.set_mesh(Mesh(mesh().devices, ALL, axis_types=(AxisType.Explicit,) * 2)):
        terms = jax.reshard(jnp.arange(4.0), P(unreduced={"x"}))
        assert jax.reshard(terms, P()).tolist() == [0, 1, 2, 3]


def test_a_sum_that_is_reshaped_and_added_to_rows():
    arguments = [random((8, 8)), random((8, 8)), random((4, 2, 8))]
    shardings = on(None, ALL), on(ALL), on(ALL)
    received_bytes(lambda a, b, c: (a @ b).reshape(c.shape) + c, arguments, shardings, out_shardings=on(ALL))


def test_all_devices_get_one_draw_of_the_old_generator():
    add = jax.jit(lambda x: x + lax.rng_uniform(1.0, 2.0, ()), in_shardings=on(ALL))
    (first,), (second,) = (set(add(np.zeros(4, np.float32)).tolist()) for _ in range(2))
    assert 1 <= first < 2 and first != second


def test_a_function_that_was_exported_for_several_platforms():
    x = np.eye(4, dtype=np.float32)[None] * np.arange(1, 5, dtype=np.float32)[:, None, None] ** 2
    exported = jax.export.export(jax.jit(jnp.linalg.cholesky), platforms=["cpu", "vulkan"])(x)
    assert_close(np.asarray(jax.jit(exported.call, in_shardings=on(ALL))(x)), np.sqrt(x))


def test_a_callback_runs_a_sharded_program_while_the_queue_is_full():
    rows, double = jax.device_put(np.ones(4, np.float32), on(ALL)), jax.jit(lambda x: x * 2)
    double(rows)

    def on_host(x):
        return x + np.asarray(double(rows))[0]

    step, x = jax.jit(lambda x: x * 0 + jax.pure_callback(on_host, jnp.float32(0), x.mean())), rows
    for _ in range(100):
        x = step(x)
    assert x.tolist() == [201] * 4


def test_a_jax_that_has_dropped_a_pass(caplog):
    with mock.patch.object(_shardy, "PASSES", ("sdy-no-such-pass",)), caplog.at_level(logging.WARNING):
        assert received_bytes(lambda x: jnp.tanh(x).sum(1), [random((8, 4))], on(ALL)) == 24
    assert "Shardy failed" in caplog.text


def test_each_device_does_its_share_of_training():
    for name, share in several_devices.shares(jax.devices("vulkan")).items():
        assert max(share.operations, share.temporaries) <= 0.35, (name, share)
        assert 0.75 <= share.bytes_received <= 1.25, (name, share)


def test_compiling_for_devices_that_are_not_there():
    devices = topologies.get_topology_desc("rtx4090:4", "vulkan").devices
    assert [device.device_kind for device in devices] == ["rtx4090"] * 4
    x = jax.ShapeDtypeStruct((8, 4), np.float32, sharding=NamedSharding(Mesh(np.array(devices), "i"), P("i")))
    compiled = jax.jit(lambda x: x * x.sum()).lower(x).compile()
    assert compiled.memory_analysis().argument_size_in_bytes == 32
    loaded = serialize_executable.deserialize_and_load(
        *serialize_executable.serialize(compiled), backend="vulkan"
    )
    assert loaded(np.ones((8, 4), np.float32)).tolist() == [[32] * 4] * 8
    with pytest.raises(jax.errors.JaxRuntimeError, match="such as rtx4090:4"):
        topologies.get_topology_desc("rtx4090:none", "vulkan")
