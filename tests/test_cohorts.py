"""A batched loop is one kernel, whose workgroups each run a few instances to their end."""

import functools
import os
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental.ode import odeint

from dumps import Dump
from helpers import assert_matches_cpu, driver, parent_only, random, run_tests, slow

# What pays on lavapipe depends on the host's cores, so these tests take a GPU's costs.
with_a_profile = pytest.mark.skipif("VKPJRT_PROFILE" not in os.environ, reason="it runs in a child process")


@parent_only
@pytest.mark.parametrize(
    ("name", "schedule", "selection"),
    [
        ("mesa26", "auto", ("-k", "in_cohorts or together")),
        ("mesa22", "cpu", ("-k", "resume")),
        slow("mesa22", "gpu", ("-k", "in_cohorts")),
        slow("mesa26", "cpu", ("-k", "in_cohorts")),
        slow("mesa26", "auto", ("-k", "in_cohorts", "-m", "slow")),
    ],
)
def test_with_a_profile(name, schedule, selection):
    settings = {"VKPJRT_PROFILE": "h100", "VKPJRT_SCHEDULE": schedule, "VKPJRT_GUARDS": 1}
    run_tests(__file__, *selection, **settings, **driver(name))


def kernels_of_cohorts(function, *arguments):
    return re.findall(r"persistent kernel.* \d+ workgroups", Dump(function, *arguments).plan)


def assert_in_cohorts(function, *arguments, **tolerances):
    assert len(kernels_of_cohorts(function, *arguments)) == 1
    assert_matches_cpu(function, *arguments, **tolerances)


def collatz(n):
    def step(state):
        n, steps, seen = state
        return jnp.where(n % 2 == 0, n // 2, 3 * n + 1), steps + 1, seen.at[steps % 3].add(n)

    return lax.while_loop(lambda state: state[0] > 1, step, (n, 0, jnp.zeros(3, np.int32)))[1:]


@with_a_profile
@pytest.mark.parametrize("shape", [(2048,), (3001,), (40, 50)], ids=str)
def test_instances_end_at_their_own_trips_in_cohorts(shape):
    run = jax.vmap(collatz) if len(shape) == 1 else jax.vmap(jax.vmap(lambda n: collatz(n)[0]))
    assert_in_cohorts(run, np.arange(np.prod(shape), dtype=np.int32).reshape(shape))


@with_a_profile
def test_a_scan_with_small_solves_runs_in_cohorts():
    def kalman(move, look, readings):
        def step(state, y):
            mean, spread = move @ state[0], move @ state[1] @ move.T + 0.1 * jnp.eye(4)
            gain = jnp.linalg.solve(look @ spread @ look.T + jnp.eye(2), look @ spread).T
            mean += gain @ (y - look @ mean)
            return (mean, spread - gain @ look @ spread), mean

        return lax.scan(step, (jnp.zeros(4), jnp.eye(4)), readings)

    arguments = random((4, 4)) / 4, random((2, 4)), random((250, 30, 2))
    assert_in_cohorts(jax.vmap(kalman, (None, None, 0)), *arguments, rtol=1e-4, atol=1e-4)


@with_a_profile
def test_loops_within_a_scan_run_in_cohorts():
    def orbit(start):
        return odeint(
            lambda y, _: jnp.stack([y[1], -y[0]]), start, jnp.linspace(0.0, 2.0, 4), rtol=1e-5, atol=1e-5
        )

    assert_in_cohorts(jax.vmap(orbit), random((600, 2)), rtol=1e-4, atol=1e-4)


@with_a_profile
def test_shared_state_and_branches_run_in_cohorts():
    def run(x, flags, count):
        def step(i, state):
            x, flags, scale = state
            x = lax.cond(i % 3 == 0, lambda x: jnp.sort(x, 0), lambda x: jnp.cumsum(x, 0) * scale, x)
            return x, flags ^ (x[0] > x[2]), scale + 2

        return lax.fori_loop(0, count, step, (x, flags, np.int32(1)))

    assert_in_cohorts(run, random((3, 1999), np.int32), random(1999, bool), np.int32(20))


@with_a_profile
def test_workgroups_stop_and_resume_in_cohorts():
    """The last instances take many dispatches, long after the other workgroups have finished."""

    def spin(count):
        def step(state):
            return state[0] + 1, state[1].at[state[0] % 2].add(state[1].sum() * 3 + state[0])

        return lax.while_loop(lambda state: state[0] < count, step, (0, jnp.ones(2, np.int32)))[1]

    counts = np.arange(2048, dtype=np.int32) % 5
    counts[-1] = 6000
    assert_in_cohorts(jax.vmap(spin), counts)


def coupled_by_a_sum(x):
    return lax.fori_loop(0, 40, lambda _, x: x * 3 + x.sum(), x)


def coupled_by_neighbours(x):
    return lax.fori_loop(0, 40, lambda _, x: (x * 3 + jnp.roll(x, 1, 0)).sum(1, keepdims=True) - x, x)


def coupled_by_a_scatter(x):
    return lax.fori_loop(0, 40, lambda _, x: x.at[(x[:, 0] % 7 + jnp.arange(len(x))) % len(x)].add(x), x)


def changes_after_it_has_finished(x):
    return lax.while_loop(
        lambda x: (x[:, 0] % 4096 < 40).any(), lambda x: x + x.sum(1, keepdims=True) % 3 + 1, x % 99
    )


@with_a_profile
@pytest.mark.parametrize(
    "run", [coupled_by_a_sum, coupled_by_neighbours, coupled_by_a_scatter, changes_after_it_has_finished]
)
def test_instances_that_depend_on_each_other_stay_together(run):
    x = random((2048, 2), np.int32)
    assert_matches_cpu(run, x)
    assert not kernels_of_cohorts(run, x)


def test_a_solver_stacks_its_components_only_at_the_end():
    def slope(y):
        return jnp.stack([10 * (y[1] - y[0]), y[0] * (28 - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]])

    def midpoint(y):
        return y + 0.01 * slope(y + 0.005 * slope(y))

    for run, y in [(jax.vmap(midpoint), random((5000, 3))), (jax.vmap(midpoint, 1, 1), random((3, 5000)))]:
        passes = Dump(run, y).passes
        assert [passes[name].count("Concatenate") for name in ("input", "simplify")] == [2, 1]
        assert_matches_cpu(run, y)


STEPS = [
    lambda x, k: x * 3 + k,
    lambda x, k: x.T.reshape(x.shape),
    lambda x, k: x[::-1, ::-1] + x.max(1, keepdims=True),
    lambda x, k: x.at[k % 3].add(x[(k + 1) % 3]),
    lambda x, k: x.at[x[0] % 4, 1].add(x[1]),
    lambda x, k: lax.dynamic_update_slice(x, x[:2, :1] + 1, (k % 5, k % 2)),
    lambda x, k: x[x[:, 0] % 3] ^ x,
    lambda x, k: jnp.sort(x, 1) - jnp.cumsum(x, 0),
    lambda x, k: x @ (x.T @ x) + 1,
    lambda x, k: jnp.stack([x[1] * 5, x[2] + k, x[0] - x[1]]) * 7 + x,
    lambda x, k: jnp.pad(x, ((1, 0), (0, 1)))[:3, 1:] + x,
    lambda x, k: lax.cond(x[0, 0] % 2 == 0, lambda x: x + 1, jnp.negative, x),
    lambda x, k: lax.fori_loop(0, x[1, 1] % 3, lambda i, x: x.at[i].multiply(3), x),
    lambda x, k: x + lax.scan(lambda total, row: (total + row * k, total), x[0], x)[1],
]


# The CPU family runs only the first. In its narrow workgroups, cohorts do not pay for a third of the others.
@with_a_profile
@pytest.mark.parametrize("seed", [2, *map(slow, (0, 1, *range(3, 40)))])
def test_random_loops_in_cohorts(seed):
    rng = np.random.default_rng(seed)
    steps, axis, instances = rng.choice(STEPS, 3), int(rng.integers(3)), int(rng.choice([4096, 5003]))

    def trip(k, x):
        return functools.reduce(lambda x, step: step(x, k), steps, x)

    def run(x):
        if seed % 2:
            return lax.scan(lambda x, k: (trip(k, x), x[0]), x, jnp.arange(30))
        return lax.fori_loop(0, x[2, 2] % 6, trip, x)

    assert_in_cohorts(jax.vmap(run, axis), np.moveaxis(random((instances, 3, 4), np.int32), 0, axis))
