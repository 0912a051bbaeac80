"""Random programs with random shardings give what they give on one device.

VKPJRT_TEST_PROGRAMS sets how many to try.
"""

import contextlib
import math
import os
import random
from unittest import mock

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from helpers import assert_close, run_on
from random_programs import Program, arguments_for
from vkpjrt import _shardy


def random_sharding(chance, mesh, shape, must_divide):
    parts = [[] for _ in shape]
    for axis in chance.sample(mesh.axis_names, len(mesh.axis_names)):
        dimension = chance.randrange(len(shape))
        count = math.prod(mesh.shape[name] for name in [*parts[dimension], axis])
        if chance.random() < 0.8 and not (must_divide and shape[dimension] % count):
            parts[dimension].append(axis)
    return NamedSharding(mesh, PartitionSpec(*(tuple(part) or None for part in parts)))


@pytest.mark.parametrize("seed", range(int(os.environ.get("VKPJRT_TEST_PROGRAMS", "12"))))
def test_random_program(seed):
    chance, arguments = random.Random(seed), arguments_for(seed)
    shape = chance.choice([(2, 2), (2, 2), (4, 1), (3, 1)])
    mesh = Mesh(np.reshape(chance.sample(jax.devices("vulkan"), math.prod(shape)), shape), ("x", "y"))

    def function(*arguments, is_sharded=False):
        program, constraints = Program(seed, arguments), random.Random(seed)
        for _ in range(4 + seed % 12):
            last = program.grow(1)
            if is_sharded and constraints.random() < 0.3:
                sharding = random_sharding(constraints, mesh, last.shape, must_divide=False)
                program.values[-1] = jax.lax.with_sharding_constraint(last, sharding)
        return [*program.values[-2:], program.value(), program.like(arguments[0].shape)]

    placed = [jax.device_put(x, random_sharding(chance, mesh, x.shape, must_divide=True)) for x in arguments]
    sharded = jax.jit(lambda *it: function(*it, is_sharded=True), donate_argnums=(0,) if seed % 2 else ())
    # A third go to the library as a host without Shardy would send them.
    with mock.patch.object(_shardy, "PASSES", ()) if seed % 3 == 0 else contextlib.nullcontext():
        actual = sharded(*placed)
    for got, want in zip(actual, run_on("cpu", function, *arguments), strict=True):
        assert got.devices() == set(mesh.devices.flat)
        for shard in got.addressable_shards:
            assert_close(np.asarray(shard.data), want[shard.index], rtol=0, atol=0)
