"""Random bits: the published vectors, and XLA's order of output."""

import jax
import numpy as np
import pytest
from jax import lax
from jax.extend.random import threefry_2x32

from helpers import assert_matches_cpu, run_on
from operations import run_operation

pytestmark = pytest.mark.usefixtures("x64")

THREEFRY, PHILOX = lax.RandomAlgorithm.RNG_THREE_FRY, lax.RandomAlgorithm.RNG_PHILOX
ONES = 0xFFFFFFFF


def generate(algorithm, words, count):
    state = np.array(words, np.uint32).view(np.uint64)
    attribute = f"rng_algorithm = #stablehlo<rng_algorithm {algorithm.name.removeprefix('RNG_')}>"
    like = [state, np.zeros(count, np.uint32)]
    return run_operation("stablehlo.rng_bit_generator", state, like=like, attributes=attribute)


# The known answers that come with Random123.
@pytest.mark.parametrize(
    ("key", "counter", "expected"),
    [
        ([0, 0], [0, 0], [0x6B200159, 0x99BA4EFE]),
        ([ONES, ONES], [ONES, ONES], [0x1CB996FC, 0xBB002BE7]),
        ([0x13198A2E, 0x03707344], [0x243F6A88, 0x85A308D3], [0xC4923A9C, 0x483DF7A0]),
    ],
)
def test_published_threefry(key, counter, expected):
    assert generate(THREEFRY, key + counter, 2)[1].tolist() == expected
    assert run_on("vulkan", threefry_2x32, np.uint32(key), np.uint32(counter)).tolist() == expected


@pytest.mark.parametrize(
    ("key", "counter", "expected"),
    [
        ([0, 0], [0, 0, 0, 0], [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([ONES, ONES], [ONES] * 4, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0xA4093822, 0x299F31D0],
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_published_philox(key, counter, expected):
    assert generate(PHILOX, key + counter, 4)[1].tolist() == expected


def test_the_philox_counter_carries_into_its_high_word():
    state, bits = generate(PHILOX, [1, 2, ONES, ONES, 5, 0], 8)
    assert state.view(np.uint32).tolist() == [1, 2, 1, 0, 6, 0]
    assert bits[4:].tolist() == generate(PHILOX, [1, 2, 0, 0, 6, 0], 4)[1].tolist()


@pytest.mark.parametrize("algorithm", [THREEFRY, PHILOX])
def test_same_bits_as_xla_while_the_counter_wraps(algorithm):
    outputs = [
        ((), np.uint32),
        ((3, 5), np.uint8),
        ((3, 4, 2), np.uint16),
        ((7,), np.uint64),
        ((0,), np.uint32),
    ]
    state = np.array([0x123456789ABCDEF, 2**64 - 2], np.uint64)
    assert_matches_cpu(lambda s: [lax.rng_bit_generator(s, *output, algorithm) for output in outputs], state)


@pytest.mark.parametrize("generator", ["threefry2x32", "rbg"])
def test_jax_random(generator):
    def sample(seed):
        first, second = jax.random.split(jax.random.key(seed, impl=generator))
        return jax.random.normal(first, (1000,), np.float32), jax.random.randint(second, (50,), -7, 100)

    assert_matches_cpu(sample, np.uint32(42))


def test_rng_uniform():
    def sample(low, high):
        return [lax.rng_uniform(low, high, (200000,)) for _ in range(2)]

    first, second = run_on("vulkan", sample, np.float32(-1), np.float32(3))
    assert first.min() >= -1 and first.max() < 3
    np.testing.assert_allclose(np.quantile(first, [0.25, 0.5, 0.75]), [0, 1, 2], atol=0.05)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03
    assert set(run_on("vulkan", sample, np.int32(-2), np.int32(3))[0]) == {-2, -1, 0, 1, 2}


def test_rng_is_fresh_on_each_run_and_each_trip_of_nested_loops():
    def sample(low):
        def inner(carry, _):
            return carry, lax.rng_uniform(low, low + 2**30, (2,))

        return lax.scan(lambda carry, _: lax.scan(inner, carry, length=4), 0, length=3)[1]

    # Two runs of one executable, and one of another.
    compiled = jax.jit(sample)
    runs = [compiled(np.int32(0)), compiled(np.int32(0)), run_on("vulkan", sample, np.int32(0))]
    assert len(np.unique(runs)) == 3 * 3 * 4 * 2


def test_rng_normal():
    (values,) = run_operation(
        "stablehlo.rng",
        np.float32(3),
        np.float32(2),
        like=[np.zeros(200000, np.float32)],
        attributes="rng_distribution = #stablehlo<rng_distribution NORMAL>",
        prelude="%shape = stablehlo.constant dense<200000> : tensor<1xi64>",
        operands=[("%shape", "tensor<1xi64>")],
    )
    np.testing.assert_allclose(np.quantile(values, [0.0228, 0.1587, 0.5, 0.9772]), [-1, 1, 3, 7], atol=0.1)
