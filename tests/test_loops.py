"""Loops stay on the device, and do only their own work."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from dumps import Dump
from helpers import (
    assert_matches_cpu,
    compile_for,
    driver,
    parent_only,
    placeholders,
    random,
    run_on,
    run_tests,
    slow,
)

MIB = 1 << 20


@parent_only
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("mesa26", {"VKPJRT_PROFILE": "h100", "VKPJRT_SCHEDULE": "auto"}),
        ("mesa22", {"VKPJRT_SCHEDULE": "cpu"}),
        slow("mesa22", {"VKPJRT_SCHEDULE": "gpu"}),
        slow("swiftshader", {"VKPJRT_SCHEDULE": "cpu"}),
    ],
    ids=lambda value: "-".join(value.values()) if isinstance(value, dict) else value,
)
def test_on_other_targets(name, settings):
    run_tests(__file__, "-k", "one_kernel", VKPJRT_GUARDS=1, **settings, **driver(name))


def assert_one_kernel(function, *arguments, **tolerances):
    plan = Dump(function, *arguments).plan
    assert plan.count("persistent kernel") == 1 and "case" not in plan, plan
    assert_matches_cpu(function, *arguments, **tolerances)


def collatz_steps(n):
    def step(state):
        return lax.cond(state[0] % 2 == 0, lambda n: n // 2, lambda n: 3 * n + 1, state[0]), state[1] + 1

    return lax.while_loop(lambda state: state[0] > 1, step, (n, 0))[1]


@pytest.mark.parametrize("count", [0, 5, 900])
def test_one_kernel_stops_and_resumes_in_an_inner_loop(count):
    """The longest takes several dispatches on Mesa 22, and under a GPU's costs."""

    def run(count):
        def step(n, state):
            steps = collatz_steps(n + 1)
            return state[0].at[steps % 50].add(n), jnp.maximum(state[1], steps)

        return lax.fori_loop(0, count, step, (jnp.zeros(50, np.int32), 0))

    assert_one_kernel(run, np.int32(count))


def test_one_kernel_resumes_in_a_branch_and_in_a_condition():
    def run(choices, x):
        def spin(count):
            return lambda x: lax.fori_loop(0, count, lambda i, x: x * 3 + i, x)

        def step(state):
            return state[0] + 1, lax.switch(choices[state[0]], [spin(30_000), jnp.flip, spin(7)], state[1])

        return lax.while_loop(lambda state: spin(9000)(state[1])[0] % 1 + state[0] < 5, step, (0, x))

    assert_one_kernel(run, np.int32([2, 0, 1, 9, 0]), random(3, np.uint32).view(np.int32))


def test_one_kernel_of_counted_loops_needs_no_read_back():
    def run(x):
        return lax.fori_loop(0, 300, lambda i, x: lax.fori_loop(0, 200, lambda j, x: x * 5 + i * j, x), x)

    assert_one_kernel(run, random(5, np.int32))
    assert "while" not in Dump(run, random(5, np.int32)).plan


@pytest.mark.parametrize("dtype", [bool, jnp.int4, np.uint8, np.float16, np.float32, np.complex64])
@pytest.mark.parametrize("size", [1, 7, 3000])
def test_one_kernel_keeps_state_of_any_type(dtype, size):
    def run(x, order):
        def step(state, at):
            return (state[1].at[at].set(state[0][0]), jnp.roll(state[0], 1)), state[1][at]

        return lax.scan(step, (x, x[::-1]), order)

    assert_one_kernel(run, random(size, dtype), random(9, np.uint32) % size)


def test_one_kernel_pools_long_reductions_and_products():
    def run(a, x):
        def step(x, _):
            y = a @ x
            return jnp.tile(y, 100) / jnp.linalg.norm(x), (y.argmax(), jax.nn.softmax(x)[0])

        return lax.scan(step, x, length=5)

    assert_one_kernel(run, random((6, 600)) / 8, random(600), rtol=1e-4)


@pytest.mark.parametrize("size", [3, 20])
def test_one_kernel_holds_factorisations(size):
    def run(a, b):
        def step(x, _):
            matrix = a @ a.T + jnp.diag(1 + x * x)
            return jnp.linalg.solve(matrix, b) + jnp.linalg.cholesky(matrix)[-1], None

        return lax.scan(step, b, length=4)[0]

    assert_one_kernel(run, random((size, size)) / size, random(size), atol=1e-4)


def test_one_kernel_holds_a_sort_and_a_transform():
    def run(x):
        def step(x, _):
            return jnp.fft.irfft(jnp.fft.rfft(jnp.sort(x)) * 1j), jnp.argsort(x[:5])

        return lax.scan(step, x, length=3)

    assert_one_kernel(run, random(60))


def compiled(function, *shapes, **options):
    return compile_for("vulkan", function, *placeholders(*shapes), **options)


def add_row(table, i):
    return table.at[i].add(1.0)


def add_scattered(table, i):
    return table.at[jnp.stack([i, i, 2 * i])].add(i + 0.5)


UPDATES = {
    "cond": lambda i, t: lax.cond(i % 2 == 0, add_row, lambda t, i: t, t, i),
    "switch": lambda i, t: lax.switch(
        i % 3, [add_row, add_scattered, lambda t, i: add_row(add_row(t, i), 0)], t, i
    ),
    "nested": lambda i, t: lax.cond(
        i > 1, lambda t: lax.fori_loop(0, i, lambda j, t: add_row(t, j), t), lambda t: t, t
    ),
    "select": lambda i, t: jnp.where(i % 2 == 0, add_row(add_row(t, i), 1), t),
    "select_of_scatter": lambda i, t: jnp.where(i % 2 == 0, t, add_scattered(t, i)),
    "selects": lambda i, t: jnp.where(i > 2, jnp.where(i % 2 == 0, add_row(t, i), t), t),
    "select_by_column": lambda i, t: jnp.where(jnp.arange(128) < 9 * i, add_scattered(add_row(t, i), i), t),
}


@pytest.mark.parametrize("update", UPDATES)
def test_updates_happen_in_place(update):
    def run(table):
        return lax.fori_loop(0, 9, UPDATES[update], table)

    assert compiled(run, (32000, 128), donate_argnums=0).memory_analysis().temp_size_in_bytes < MIB
    assert_matches_cpu(run, random((12, 128)))


def test_a_branch_does_not_update_what_is_read_later():
    def run(table, i):
        return lax.cond(i > 0, add_row, lambda t, i: t, table * 2, i) - (table * 2)[::-1]

    assert_matches_cpu(run, random((12, 128)), np.int32(3))


def test_what_does_not_change_is_computed_once():
    def run(trips):
        def step(i, x, b):
            return lax.fori_loop(0, 2, lambda _, x: x + jax.nn.softmax(b, 0)[i] * (b.T @ b)[0], x)

        return lambda b: lax.fori_loop(0, trips, lambda i, x: step(i, x, b), b[0])

    few, many = (compiled(run(trips), (4000, 256)).cost_analysis()["flops"] for trips in (20, 200))
    assert many < 1.1 * few
    assert_matches_cpu(run(5), random((40, 16)))


def test_a_batched_loop_returns_the_state_that_it_does_not_change():
    def run(x, y):
        return lax.while_loop(lambda it: it[0] + it[1] < 5, lambda it: (it[0] + 1, it[1]), (x, y))

    results = run_on("vulkan", jax.vmap(run), np.int32([0, 0]), np.int32([1, 2]))
    np.testing.assert_array_equal(results, [[4, 3], [1, 2]])


def test_a_loop_that_would_never_end_stays_in_one_that_never_starts():
    def run(count, x):
        return lax.fori_loop(
            0, count, lambda _, y: y + jnp.exp(lax.while_loop(lambda z: z > 0, lambda z: z + 1, x)), x
        )

    assert run_on("vulkan", run, np.int32(0), np.float32(1)) == 1
