"""Random nests of loops, branches and `vmap`, against JAX's CPU back end.

The state is a few vectors of integers, so every result must be exact. Steps keep, swap, share and update
its parts, which is where the passes over loops reason about memory.
"""

import os
from random import Random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from helpers import assert_matches_cpu

PARTS = 3
MODULUS = 101

EXPRESSIONS = [
    lambda x, y, z: x,
    lambda x, y, z: y,
    lambda x, y, z: x + 1,
    lambda x, y, z: (3 * x + y) % MODULUS,
    lambda x, y, z: (y * z + 1) % MODULUS,
    lambda x, y, z: jnp.full_like(x, 7),
    lambda x, y, z: jnp.where(y > z, x, x),
    lambda x, y, z: jnp.where(y > z, x, y),
    lambda x, y, z: jnp.roll(x, 1),
    lambda x, y, z: y[::-1],
    lambda x, y, z: (x + y.sum()) % MODULUS,
    lambda x, y, z: jnp.cumsum(y) % MODULUS,
    lambda x, y, z: jnp.outer(y, z) @ (x % 3) % MODULUS,
    lambda x, y, z: x[y % len(x)],
    lambda x, y, z: x.at[y[0] % len(x)].set(z[-1]),
    lambda x, y, z: x.at[y % len(x)].add(z % 3),
    lambda x, y, z: lax.dynamic_update_slice(x, z[:2], (y[-1] % len(x),)),
    lambda x, y, z: jnp.where(y[0] > z[0], x.at[0].set(y[-1]), x),
]


def replaced(state, part, value):
    return (*state[:part], value, *state[part + 1 :])


def assignment(choices, depth):
    """Each maker gives a function of the state, and of the state from before the enclosing loop or branch."""
    expression, part = choices.choice(EXPRESSIONS), choices.randrange(PARTS)
    others = choices.choices(range(2 * PARTS), k=2)
    return lambda state, outer: replaced(
        state, part, expression(state[part], *((state + outer)[it] for it in others))
    )


def permutation(choices, depth):
    order = choices.sample(range(PARTS), PARTS)
    return lambda state, outer: tuple(state[it] for it in order)


def branch(choices, depth):
    part, branches = choices.randrange(PARTS), [block(choices, depth) for _ in range(choices.randint(2, 3))]
    return lambda state, outer: lax.switch(state[part][0] % len(branches), branches, state, outer)


def counted_loop(choices, depth):
    body, trips = block(choices, depth), choices.choice([0, 1, 2, 5])
    return lambda state, outer: lax.fori_loop(0, trips, lambda _, now: body(now, state), state)


def loop_of_unknown_trips(choices, depth):
    body, part = block(choices, depth), choices.randrange(PARTS)

    def run(state, outer):
        def goes_on(carry):
            return carry[0] < carry[1][part][-1] % 4

        return lax.while_loop(goes_on, lambda carry: (carry[0] + 1, body(carry[1], state)), (0, state))[1]

    return run


def scan(choices, depth):
    body, reverse = block(choices, depth), choices.random() < 0.5
    fed, stacked = choices.choices(range(PARTS), k=2)

    def run(state, outer):
        def step(now, row):
            return body(now, replaced(state, 0, row)), now[stacked]

        last, rows = lax.scan(step, state, jnp.stack([state[fed], *outer]), reverse=reverse)
        return replaced(last, fed, (rows[1] + rows.sum(0)) % MODULUS)

    return run


def batch(choices, depth):
    body, part = block(choices, depth), choices.randrange(PARTS)

    def run(state, outer):
        rows = jax.vmap(lambda row: body(replaced(state, part, row), outer))(jnp.stack(outer))
        return tuple(it.sum(0) % MODULUS for it in rows)

    return run


def block(choices, depth):
    controls = [branch, counted_loop, loop_of_unknown_trips, loop_of_unknown_trips, scan, batch]
    makers = choices.choices([assignment] * 4 + [permutation], k=choices.randint(0, 3))
    if depth and choices.random() < 0.85:
        makers.insert(choices.randint(0, len(makers)), choices.choice(controls))
    steps = [make(choices, depth - 1) for make in makers]

    def run(state, outer):
        for step in steps:
            state = step(state, outer)
        return state

    return run


@pytest.mark.parametrize("seed", range(int(os.environ.get("VKPJRT_TEST_PROGRAMS", "25"))))
def test_random_control_flow(seed):
    choices = Random(seed)
    body, read = (
        block(choices, choices.randint(1, 3)),
        choices.sample(range(PARTS), choices.randint(1, PARTS)),
    )
    length, instances = choices.choice([1, 2, 5, 40, 300]), choices.choice([0, 0, 2, 24, 200])
    is_mapped = [bool(instances) and (part == 0 or choices.random() < 0.7) for part in range(PARTS)]

    def run(*state):
        state = body(state, state[::-1])
        return [state[part] for part in read]

    if instances:
        run, length = jax.vmap(run, tuple(0 if it else None for it in is_mapped)), min(length, 40)
    numbers = np.random.default_rng(seed)
    state = [
        numbers.integers(MODULUS, size=(instances, length) if it else length, dtype=np.int32)
        for it in is_mapped
    ]
    assert_matches_cpu(run, *state)
