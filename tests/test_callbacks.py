"""Programs that call back into Python."""

import threading
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax._src import dispatch
from jax.experimental import checkify, io_callback

from helpers import random


@pytest.mark.parametrize("dtype", [np.bool_, np.float16, np.int32, np.complex64])
def test_pure_callback_round_trip(dtype):
    def function(x):
        return jax.pure_callback(lambda x: np.asarray(x)[::-1], x, x)[:, ::-1]

    x = random((3, 5), dtype)
    np.testing.assert_array_equal(jax.jit(function)(x), x[::-1, ::-1], strict=True)


def test_several_arguments_and_results_with_empty_ones():
    def function(x, y, empty):
        return jax.pure_callback(
            lambda x, y, e: (np.add(x, y), e, np.subtract(x, y)), (x, empty, x), x, y, empty
        )

    total, empty, difference = jax.jit(function)(np.float32(5), np.float32(3), np.zeros((0, 2), np.float32))
    assert (total, empty.shape, difference) == (8, (0, 2), 2)


def test_ordered_callbacks_in_a_loop_and_across_runs():
    seen = []

    @jax.jit
    def count_from(start):
        def body(index, _):
            io_callback(lambda value: seen.append(int(value)), None, start + index, ordered=True)

        jax.lax.fori_loop(0, 5, body, None)

    for start in (0, 5, 10):
        count_from(start)
    jax.effects_barrier()
    assert seen == list(range(15))


def test_debug_print_only_in_the_branch_taken(capsys):
    @jax.jit
    def report(x):
        jax.lax.cond(
            x > 0, lambda: jax.debug.print("positive {}", x), lambda: jax.debug.print("not positive")
        )

    for x in (3, -3):
        report(x)
        jax.effects_barrier()
    assert capsys.readouterr().out == "positive 3\nnot positive\n"


def test_a_callback_may_use_the_device():
    def on_the_device(x):
        return np.asarray(jax.device_put(np.asarray(x), jax.devices("vulkan")[0]) * 2)

    assert jax.jit(lambda x: jax.pure_callback(on_the_device, x, x) + 1)(
        np.arange(3, dtype=np.int32)
    ).tolist() == [1, 3, 5]


def test_a_callback_may_wait_for_a_later_program_with_callbacks():
    seen, later_has_run = [], threading.Event()
    jax.jit(lambda: io_callback(lambda: seen.append(later_has_run.wait(60)), None))()
    jax.jit(lambda: io_callback(later_has_run.set, None))()
    jax.effects_barrier()
    assert seen == [True]


@pytest.mark.parametrize(
    "later",
    [
        lambda: io_callback(lambda: None, None),
        lambda: jax.lax.cond(False, lambda: jax.debug.print("never"), lambda: None),
    ],
    ids=["with a callback", "whose callback is compiled away"],
)
def test_the_barrier_waits_for_a_slow_callback_that_a_program_overtakes(later):
    seen, later = [], jax.jit(later)
    later()
    jax.jit(lambda: io_callback(lambda: seen.append(time.sleep(2)), None))()
    later()
    jax.effects_barrier()
    assert seen == [None]


def test_an_exception_fails_the_run_and_what_depends_on_it():
    def refuse(x):
        raise ValueError("no thank you")

    with pytest.raises(jax.errors.JaxRuntimeError, match="no thank you"):
        (jax.jit(lambda x: jax.pure_callback(refuse, x, x))(np.float32(1)) + 1).block_until_ready()
    assert (jnp.ones(2) + 1).tolist() == [2, 2]
    dispatch.runtime_tokens.clear()  # Or JAX raises the error again at exit.


def test_checkify():
    def function(x, index):
        checkify.check(jnp.all(x > 0), "the smallest is {}", x.min())
        return x[index]

    checked = jax.jit(checkify.checkify(function, checkify.user_checks | checkify.index_checks))
    assert checked(np.array([1, 2]), 1)[0].get() is None
    assert "the smallest is -2" in checked(np.array([1, -2]), 1)[0].get()
    assert "out-of-bounds" in checked(np.array([1, 2]), 5)[0].get()
