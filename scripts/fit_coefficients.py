"""Finds the shortest rational function that fits each target, in f32 and f64.

python scripts/fit_coefficients.py > src/stablehlo/expand/special/coefficients.rs
"""

import struct
import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

import mpmath as mp  # type: ignore[import-untyped]

mp.mp.dps = 80
Number = Any
Function = Callable[[Number], Number]
Point = tuple[Number, Number, Number]
DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)


def of_root(function: Function) -> Function:
    return lambda square: function(mp.sqrt(square))


def erf_rest(x: Number) -> Number:
    return mp.erf(x) / x - 1


def erf_inv_over_x(w: Number) -> Number:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def stirling_rest(u: Number) -> Number:
    x = 1 / u
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def i1e(x: Number) -> Number:
    return mp.besseli(1, x) * mp.exp(-x)


class Target(NamedTuple):
    name: str
    meaning: str
    function: Function
    #: Where t ends in f32 and in f64.
    ends: tuple[float, float]
    #: From t and the function's value, what its error must be small beside.
    scale: Callable[[Number, Number], Number] = lambda t, y: y
    has_denominator: bool = True


TARGETS = [
    Target(
        "ERF_NEAR",
        "erf(x) / x - 1, for t = x^2",
        of_root(erf_rest),
        (1, 1),
        lambda t, y: 1 + y,
        has_denominator=False,
    ),
    Target(
        "ERF_FAR",
        "log(erfc(t + 1))",
        lambda t: mp.log(mp.erfc(t + 1)),
        (3, 5),
        lambda t, y: mp.expm1(-y),
        has_denominator=False,
    ),
    Target(
        "ERFC",
        "exp(-t^2) / erfc(t) - 1.75 t",
        lambda t: mp.exp(-t * t) / mp.erfc(t) - 1.75 * t,
        (10.5, 27.5),
        lambda t, y: (y + 1.75 * t) / 2,
    ),
    Target("ERF_INV_NEAR", "erf_inv(x) / x, for t = -log(1 - x^2)", erf_inv_over_x, (4, 4)),
    Target(
        "ERF_INV_FAR",
        "erf_inv(x) / x, for t = sqrt(-log(1 - x^2)) - 2",
        lambda t: erf_inv_over_x((t + 2) ** 2),
        (2.1, 4.1),
    ),
    Target("LGAMMA_NEAR", "lgamma(t + 1) / (t (t - 1))", lambda t: mp.loggamma(t + 1) / t / (t - 1), (7, 7)),
    Target(
        "LGAMMA_FAR",
        "x (lgamma(x) - Stirling's formula), for t = 1 / x^2",
        of_root(stirling_rest),
        (1 / 64, 1 / 64),
    ),
    Target(
        "DIGAMMA_NEAR",
        "digamma(t + 1) / (t + 1 - its positive root)",
        lambda t: mp.digamma(t + 1) / (t + 1 - DIGAMMA_ROOT),
        (7, 7),
    ),
    Target(
        "DIGAMMA_FAR",
        "x^2 (log(x) - 1 / 2x - digamma(x)), for t = 1 / x^2",
        of_root(lambda u: (-mp.log(u) - u / 2 - mp.digamma(1 / u)) / u**2),
        (1 / 64, 1 / 64),
    ),
    Target(
        "BESSEL_NEAR",
        "((t / i1e(t))^2 - 4 - 8 t - 6 t^3) / t^2",
        lambda t: ((t / i1e(t)) ** 2 - 4 - 8 * t - 6 * t**3) / t**2,
        (20, 20),
        lambda t, y: min(i1e(t) ** -2, 16 * y),
    ),
    Target(
        "BESSEL_FAR", "sqrt(x) i1e(x), for t = 1 / x", lambda t: i1e(1 / t) / mp.sqrt(t), (1 / 20, 1 / 20)
    ),
]


def fit(points: list[Point], above: int, below: int) -> tuple[Number, list[Number], list[Number]]:
    """Least squares on the scaled error of P / Q, made linear by weighting with the last Q.

    P has `above` free coefficients, and Q has `below` and a constant term of 1.
    Gives the worst error, P and Q.
    """
    denominator = [mp.mpf(1)]
    for _ in range(3):
        rows, sides = [], []
        for t, y, scale in points:
            weight = 1 / (scale * mp.polyval(denominator, t))
            rows.append(
                [weight * t**k for k in range(above)] + [-weight * y * t**k for k in range(1, below + 1)]
            )
            sides.append(weight * y)
        normal = [[mp.fdot(a, b) for b in zip(*rows, strict=True)] for a in zip(*rows, strict=True)]
        solution = list(mp.lu_solve(normal, [mp.fdot(a, sides) for a in zip(*rows, strict=True)]))
        numerator, denominator = solution[:above][::-1], [*solution[above:][::-1], mp.mpf(1)]
    errors = ((mp.polyval(numerator, t) / mp.polyval(denominator, t) - y) / scale for t, y, scale in points)
    return max(map(abs, errors)), numerator, denominator


def shortest(target: Target, end: float, bits: int) -> str:
    nodes = [end * mp.sinpi(mp.mpf(k + 0.5) / 120) ** 2 for k in range(60)]
    points = [(t, y := target.function(t), target.scale(t, y)) for t in nodes]
    sizes = range(2 if bits == 24 else 6, 40)
    shapes = [((size + 1) // 2, size // 2) if target.has_denominator else (size, 0) for size in sizes]
    with mp.workdps(160):
        fits = (fit(points, *shape) for shape in shapes)
        _, *polynomials = next(found for found in fits if found[0] < 2.0**-bits)
    return "[" + ", ".join(f"&[{', '.join(text(c, bits) for c in p)}]" for p in polynomials) + "]"


def text(value: Number, bits: int) -> str:
    """A Rust literal, rounded to f32 or to f64."""
    if bits > 24:
        return repr(float(value))
    return repr(float(f"{struct.unpack('f', struct.pack('f', value))[0]:.9g}"))


if __name__ == "__main__":
    print(
        "//! Rational approximations on intervals that start at zero. Made by scripts/fit_coefficients.py.\n"
    )
    print("use super::Rational;")
    for target in TARGETS:
        single, double = target.ends
        print(f"\n/// `{target.meaning}` up to {single:.4g} in `f32` and {double:.4g} in `f64`.")
        print(f"#[rustfmt::skip]\npub const {target.name}: Rational = Rational {{")
        for field, end, bits in [("single", single, 24), ("double", double, 54)]:
            lines = textwrap.wrap(f"{field}: {shortest(target, end, bits)},", 100)
            print("    " + "\n        ".join(lines))
        print("};", flush=True)
