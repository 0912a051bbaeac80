"""Tridiagonal solves with partial pivoting, as on JAX's CPU back end.

JAX's rule for other platforms never swaps rows, so it gives NaN for a zero on the diagonal.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from vkpjrt._linalg import Arrays, Types

# A row of the system: its three coefficients from the diagonal on, and its right-hand sides.
Row = tuple[jax.Array, jax.Array]


def solve(_results: Types, *operands: jax.Array, perturb_singular: bool) -> Arrays:
    if operands[-1].size == 0:
        return [operands[-1]]
    function = functools.partial(_solve_one, perturb_singular)
    return [jnp.vectorize(function, signature="(m),(m),(m),(m,k)->(m,k)")(*operands)]


def _solve_one(
    perturb_singular: bool, below: jax.Array, diagonal: jax.Array, above: jax.Array, sides: jax.Array
) -> jax.Array:
    band = jnp.stack([below, diagonal, above.at[-1].set(0)], axis=1)
    # A last row of zeros is never the pivot, so it pushes the last real row out.
    later_rows = _shifted(band), _shifted(sides)
    rows: Row = jax.lax.scan(_eliminate, (_shifted(band[0]), sides[0]), later_rows)[1]
    upper, sides = rows

    pivots = upper[:, 0]
    if perturb_singular:
        largest = abs(upper).max()
        least = np.finfo(pivots.dtype).eps * jnp.where(largest > 0, largest, 1)
        pivots = jnp.where(abs(pivots) < least, jnp.where(pivots == 0, 1, jnp.sign(pivots)) * least, pivots)
    zeros = jnp.zeros_like(sides[0])
    _, solution = jax.lax.scan(_substitute, (zeros, zeros), (upper.at[:, 0].set(pivots), sides), reverse=True)
    return jnp.where((pivots == 0).any(), jnp.nan, solution)


def _eliminate(first: Row, second: Row) -> tuple[Row, Row]:
    """Gives the row that goes on with its leading coefficient cleared, and the pivot row."""
    swap = abs(second[0][0]) > abs(first[0][0])
    pivot, pivot_sides = (jnp.where(swap, b, a) for a, b in zip(first, second, strict=True))
    other, other_sides = (jnp.where(swap, a, b) for a, b in zip(first, second, strict=True))
    factor = jnp.where(other[0] == 0, 0, other[0] / pivot[0])
    return (_shifted(other - factor * pivot), other_sides - factor * pivot_sides), (pivot, pivot_sides)


def _substitute(
    later: tuple[jax.Array, jax.Array], row: Row
) -> tuple[tuple[jax.Array, jax.Array], jax.Array]:
    upper, sides = row
    unknowns = (sides - upper[1] * later[0] - upper[2] * later[1]) / upper[0]
    return (unknowns, later[0]), unknowns


def _shifted(array: jax.Array) -> jax.Array:
    """Drops the first entry and appends zero."""
    return jnp.concatenate([array[1:], jnp.zeros_like(array[:1])])
