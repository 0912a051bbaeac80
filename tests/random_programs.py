"""Grows a random JAX program from a seed.

The values are integers, or floats that hold small whole numbers, so that results can be compared exactly.
"""

import math
import random

import jax.numpy as jnp
import numpy as np
from jax import lax

SIZES = [1, 2, 3, 4, 5, 7, 8, 12, 16, 33, 36, 64]
LARGEST = 40_000
STEPS = []


def step(function):
    STEPS.append(function)
    return function


class Program:
    """Its choices depend on the seed alone, so each tracing makes the same program."""

    def __init__(self, seed, values):
        self.chance = random.Random(seed)
        self.values = list(values)

    def grow(self, count):
        for _ in range(count):
            result = self.chance.choice(STEPS)(self, self.value())
            if 0 < result.size <= LARGEST:
                self.values.append(result if result.ndim else result[None])
        return self.values[-1]

    def value(self):
        return self.chance.choice(self.values[-3:] if self.chance.random() < 0.7 else self.values)

    def like(self, shape):
        """An earlier value of this shape if there is one, or else any, made to fit."""
        matching = [value for value in self.values if value.shape == tuple(shape)]
        if matching and self.chance.random() < 0.8:
            return self.chance.choice(matching)
        flat, size = self.value().ravel(), math.prod(shape)
        return jnp.tile(flat, -(-size // flat.size))[:size].reshape(shape)

    def axis(self, x):
        return self.chance.randrange(x.ndim)

    def index(self, shape=()):
        return self.like(shape or (1,)).astype(np.int32).reshape(shape)

    def inner(self, *values):
        """A function of the first values that may capture the others, and keeps the first one's shape."""
        seed = self.chance.random()

        def run(*arguments):
            program = Program(seed, [*values, *arguments])
            program.grow(3)
            return tuple(program.like(argument.shape) for argument in arguments)

        return run


def small(x):
    """Keeps floats exact."""
    return jnp.clip(x, -100, 100) if x.dtype == np.float32 else x


@step
def combine(program, x):
    op = program.chance.choice([jnp.add, jnp.subtract, jnp.multiply, jnp.maximum])
    return small(op(x, program.like(x.shape)))


@step
def choose(program, x):
    return jnp.where(x > program.like(x.shape), x, program.like(x.shape[-1:]) - 1)


@step
def transpose(program, x):
    return x.transpose(program.chance.sample(range(x.ndim), x.ndim))


@step
def reshape(program, x):
    first = program.chance.choice([size for size in SIZES if x.size % size == 0])
    return x.reshape(first, -1)


@step
def broadcast(program, x):
    axis = program.chance.randrange(x.ndim + 1)
    shape = (*x.shape[:axis], program.chance.choice(SIZES), *x.shape[axis:])
    return jnp.broadcast_to(jnp.expand_dims(x, axis), shape) if x.ndim < 4 else x


@step
def cut(program, x):
    parts = [
        slice(program.chance.randrange(size), None, program.chance.choice([1, 1, 2, -1])) for size in x.shape
    ]
    return x[tuple(parts)]


@step
def pad(program, x):
    edges = [
        [program.chance.choice(amounts) for amounts in ([0, 1, 4], [-1, 0, 3, 4], [0, 0, 1])] for _ in x.shape
    ]
    return lax.pad(x, program.value().ravel()[0], [tuple(edge) for edge in edges])


@step
def concatenate(program, x):
    return jnp.concatenate(
        [x, *(program.like(x.shape) for _ in range(program.chance.randint(1, 3)))], program.axis(x)
    )


@step
def reduce(program, x):
    op = program.chance.choice([jnp.sum, jnp.max, jnp.argmin])
    return small(op(x, program.axis(x)).astype(x.dtype))


@step
def centre(program, x):
    op = program.chance.choice([jnp.sum, jnp.min])
    return small(x - op(x, program.chance.choice([-1, -1, 0]), keepdims=True).astype(x.dtype) * 2)


@step
def multiply(program, x):
    columns = program.chance.choice(SIZES)
    if x.shape[-1] > 1000:
        return x
    if program.chance.random() < 0.5:
        return small(x @ program.like((x.shape[-1], columns)))
    return small(x @ program.like((columns, x.shape[-1])).T)


@step
def accumulate(program, x):
    return small(lax.cumsum(x, program.axis(x), reverse=program.chance.random() < 0.5))


@step
def pool(program, x):
    window, strides = ([program.chance.randint(1, most) for _ in x.shape] for most in (3, 2))
    return small(lax.reduce_window(x, np.zeros((), x.dtype), lax.add, window, strides, "SAME"))


@step
def sort(program, x):
    return jnp.sort(x, program.axis(x))


@step
def gather(program, x):
    return jnp.take(x, program.index((program.chance.choice(SIZES),)), program.axis(x), mode="clip")


@step
def scatter(program, x):
    count = program.chance.choice(SIZES)
    return small(x.at[program.index((count,))].add(program.like((count, *x.shape[1:]))))


@step
def move_a_window(program, x):
    sizes = [program.chance.randint(1, size) for size in x.shape]
    window = lax.dynamic_slice(x, [program.index() for _ in sizes], sizes)
    return lax.dynamic_update_slice(program.like(x.shape), window - 1, [program.index() for _ in sizes])


@step
def loop(program, x):
    if program.chance.random() < 0.5:
        return x
    body = program.inner(program.value())
    trips = program.chance.choice([3, program.index() % 4])
    first, second = lax.fori_loop(0, trips, lambda _, state: body(*state), (x, program.value()))
    program.values.append(second)
    return first


@step
def branch(program, x):
    if program.chance.random() < 0.5:
        return x
    return lax.cond(program.index() > 0, program.inner(program.value()), program.inner(program.value()), x)[0]


def arguments_for(seed):
    chance, numbers = random.Random(seed), np.random.default_rng(seed)
    dtype = chance.choice([np.int32, np.int32, np.float32, np.float32, np.int8, np.int16])
    shapes = [[chance.choice(SIZES[2:]) for _ in range(2)] for _ in range(3)]
    return [numbers.integers(-9, 10, shape).astype(dtype) for shape in shapes]
