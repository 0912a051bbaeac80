"""Loops and branches that are too large for one kernel, and that the device decides through gates."""

import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from dumps import Dump
from helpers import assert_close, assert_matches_cpu, driver, parent_only, random, run_python, run_tests, slow

X = random(70_000, np.uint32)


def mix(x, salt):
    """Any step that is skipped, repeated or out of order changes every later result."""
    return jnp.roll(x, 1) * np.uint32(2 * salt + 3) + (x >> 7)


def counting(limit, step, x):
    return lax.while_loop(lambda s: s[0] < limit, lambda s: (s[0] + 1, step(s[0], s[1])), (0, x))[1]


def switch(index, x, salt=0):
    return lax.switch(index, [lambda x: mix(x, salt), lambda x: x ^ 5, lambda x: mix(mix(x, 1), salt)], x)


def loop(n, x):
    def step(state):
        i, x = state
        return i + 1, x * 3 + (x >> 7) + i.astype(x.dtype)

    # A test of one element keeps the elements from running apart, in cohorts.
    return lax.while_loop(lambda state: (state[0] < n) & (state[1][0] != 5), step, (0, x))[1]


def branch_on_an_argument(n, x):
    return lax.switch(n, [lambda x: mix(x, 0), lambda x: x ^ 5, lambda x: mix(x, 1)], x)


def nested_branches(n, x):
    def inner(x):
        return mix(switch((x[0] % 3).astype(int), mix(x, 1)), 2)

    return lax.cond(n % 2 == 0, inner, lambda x: switch(n - 1, x, 3), x)


def branches_in_a_counted_loop(n, x):
    return lax.fori_loop(0, 7, lambda i, x: nested_branches(n + i, mix(x, 4)), x)


def counted_loop_in_a_branch(n, x):
    return lax.cond(n > 1, lambda x: mix(branches_in_a_counted_loop(n, x), 5), lambda x: x + 1, x)


def branches_in_a_loop(n, x):
    return counting(n, lambda i, x: mix(nested_branches(i, x), 6), x)


def loop_in_a_loop(n, x):
    # The inner loop is at times empty, and at times longer than one pass holds.
    return counting(n, lambda i, x: mix(loop(i * 13 % 29, mix(x, 7)), 8), x)


def loop_in_a_branch_in_a_loop(n, x):
    def step(i, x):
        return mix(lax.cond(i % 3 != 1, lambda x: mix(loop(5 * i, x), 1), lambda x: x + 1, x), 2)

    return counting(n, step, x)


def small_loop_in_a_loop(n, x):
    return counting(n, lambda i, x: mix(x, 9) + counting(i, lambda _, s: 3 * s + 1, x[0]), x)


def branch_in_a_condition(n, x):
    def goes_on(state):
        return (switch(state[0] % 3, state[1]).max() > 0) & (state[0] < n)

    return lax.while_loop(goes_on, lambda s: (s[0] + 1, mix(s[1], 1)), (0, x))


def predicate_in_the_state(n, x):
    return lax.while_loop(lambda s: s[0], lambda s: (s[1] + 1 < n, s[1] + 1, mix(s[2], 1)), (n > 0, 0, x))


def swapped_state(n, x):
    return counting(n, lambda _, s: (s[1], s[2], mix(s[0], 1)), (x, x + 1, x + 2))


def copies_of_odd_sizes(n, x):
    a, b = x[:69_999].astype(np.uint8), x[1:].astype(np.uint8)
    return lax.cond(n % 2 == 0, lambda: (a, b, x), lambda: (b, a, mix(x, 1)))


PROGRAMS = [
    loop,
    branch_on_an_argument,
    nested_branches,
    branches_in_a_counted_loop,
    counted_loop_in_a_branch,
    branches_in_a_loop,
    loop_in_a_loop,
    loop_in_a_branch_in_a_loop,
    small_loop_in_a_loop,
    branch_in_a_condition,
    predicate_in_the_state,
    swapped_state,
    copies_of_odd_sizes,
]


def host_decisions(dump):
    return re.findall(r"^ *(while|case) ", dump.plan, re.MULTILINE)


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_device_decides(program):
    dump = Dump(program, 0, X)
    # A CPU driver gets gates only where they gain time.
    if dump.is_gpu_family or program in (loop, branch_on_an_argument):
        assert " if gates" in dump.plan and not host_decisions(dump), dump.plan
    # One executable, so that each run meets the gates that the last one left.
    compiled = jax.jit(program)
    for n in (7, 0, 1, 2, -1, 12):
        actual, expected = (
            jax.device_get(compiled(*jax.device_put((n, X), jax.devices(platform)[0])))
            for platform in ("vulkan", "cpu")
        )
        jax.tree.map(assert_close, actual, expected)


def test_deciding_adds_no_dispatch_to_a_trip():
    def halve(x):
        return lax.while_loop(lambda x: x.max() > 9, lambda x: x // 2, x)

    dump = Dump(halve, X)
    assert "batches" in dump.plan and "// decision" not in dump.plan, dump.plan
    trip = dump.plan.split("batches")[1].count("dispatch ")
    assert trip == jax.jit(halve).lower(X).compile().cost_analysis()["dispatches_per_trip"]
    assert_matches_cpu(halve, X)


def test_the_host_decides_around_callbacks_and_long_branches():
    def printing(n, x):
        return counting(n, lambda i, x: (jax.debug.callback(seen.append, i), switch(i, x))[1], x)

    def long(n, x):
        return lax.cond(
            n > 0, lambda x: lax.fori_loop(0, 300, lambda _, x: x * x + x[0], x), lambda x: x + 1, x
        )

    seen = []
    assert_matches_cpu(printing, 3, X)
    jax.effects_barrier()
    assert seen == [0, 1, 2] * 2
    assert host_decisions(Dump(long, 0, X)) == ["case"]
    assert_matches_cpu(long, 1, X)


@parent_only
def test_a_trace_has_no_skipped_work(tmp_path):
    code = """
        step = lambda s: (s[0] + 1, jax.lax.cond(s[0] % 4 == 0, jnp.sin, jnp.cos, s[1]))
        run = jax.jit(lambda n, x: jax.lax.while_loop(lambda s: (s[0] < n) & (s[1][0] < 9), step, (0, x)))
        jax.block_until_ready(run(41, np.ones(70_000, np.float32)))
    """
    run_python(code, VKPJRT_TRACE=tmp_path / "trace.json", VKPJRT_SCHEDULE="gpu")
    names = [event["name"] for event in json.loads((tmp_path / "trace.json").read_text())]
    assert sum("tensor<70000xf32> by" in name for name in names) == 41
    assert sum("tensor<i1> by" in name for name in names) == 42


@pytest.mark.parametrize("size", [8, 512], ids=["persistent", "gated"])
def test_cost_analysis_shows_what_a_trip_costs(size):
    def costs(trips):
        def power(n, a):
            return lax.fori_loop(0, trips or n, lambda _, x: x @ a, a @ a.T)

        return jax.jit(power).lower(0, np.ones((size, size), np.float32)).compile().cost_analysis()

    product, unknown, counted = 2 * size**3, costs(None), costs(10)
    assert unknown["data_dependent_loops"] == 1
    assert unknown["flops_per_trip"] == pytest.approx(product, rel=0.1)
    assert unknown["flops"] == pytest.approx(2 * product, rel=0.1)
    assert (unknown["dispatches_per_trip"] == 0) == (size == 8)
    assert counted["flops"] == pytest.approx(11 * product, rel=0.1)
    assert counted["data_dependent_loops"] == counted["flops_per_trip"] == counted["dispatches_per_trip"] == 0


@parent_only
@pytest.mark.parametrize(
    ("name", "settings", "selection"),
    [
        ("mesa26", {"VKPJRT_GUARDS": "true"}, "test_the_device_decides or no_dispatch"),
        slow("mesa22", {"VKPJRT_PROFILE": "adreno740"}, "loop_in_a_loop or odd_sizes"),
        slow("swiftshader", {"VKPJRT_PROFILE": "h100"}, "branches_in_a_loop or odd_sizes"),
    ],
)
def test_the_gpu_family(name, settings, selection):
    run_tests(__file__, "-k", selection, VKPJRT_SCHEDULE="gpu", **settings, **driver(name))
