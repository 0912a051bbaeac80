"""Arithmetic on single elements, on the device: the error of each maths function, and the edge cases.

`pytest -s tests/test_maths.py -k ulp` prints the errors that docs/numerics.md gives.
"""

import itertools
import platform

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax

from helpers import driver, parent_only, random, run, run_on, run_python, run_tests, slow

SAMPLES = 1 << 14
FLOATS = [np.float32, np.float64]
INTEGERS = [np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
UNARY = {
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "cbrt": np.cbrt,
}


@pytest.fixture(autouse=True)
def wide_types_and_quiet_overflow(x64):
    with np.errstate(all="ignore"):
        yield


def on_device(function, *arguments):
    try:
        return run_on("vulkan", function, *arguments)
    except jax.errors.JaxRuntimeError as error:
        if "shaderFloat64" in str(error):
            pytest.skip("the device has no f64")
        raise


def special_floats(dtype):
    limits = np.finfo(dtype)
    values = [0, limits.tiny, 1e-10, 0.5, 1, 1.5, 2, 2.5, 3, 100, limits.max, np.inf, np.nan]
    return np.array(values + [-value for value in values], dtype)


def any_floats(dtype, seed):
    """Every exponent is as likely as any other. There are no subnormals, which a device may flush."""
    values = random(SAMPLES, np.dtype(f"u{np.dtype(dtype).itemsize}"), seed).view(dtype)
    return np.where(np.abs(values) >= np.finfo(dtype).tiny, values, dtype(1))


def uniform(low, high, seed=0):
    return np.random.default_rng(seed).uniform(low, high, SAMPLES)


def all_pairs(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))


def float_pairs(dtype):
    """The last part has powers that reach from underflow to overflow."""
    base, reach = uniform(0.5, 2), np.finfo(dtype).maxexp
    parts = [
        all_pairs(special_floats(dtype)),
        (any_floats(dtype, 1), any_floats(dtype, 2)),
        (uniform(-10, 10, 1), uniform(-10, 10, 2)),
        (base, uniform(-reach, reach, 1) / np.log2(base)),
    ]
    return [np.concatenate(column).astype(dtype) for column in zip(*parts, strict=True)]


def assert_within(limit, name, found, exact, *inputs):
    """NaN, infinity and the sign must be right. A result below the normal range may be zero."""
    limits, nearest = np.finfo(found.dtype), exact.astype(found.dtype)
    exponent = np.frexp(np.maximum(np.abs(exact), limits.tiny))[1]
    error = np.abs(found - exact) / np.ldexp(np.longdouble(1), exponent - limits.nmant - 1)
    error[(found == nearest) & ~np.isfinite(found) | (found == 0) & (np.abs(exact) < limits.tiny)] = 0
    error[np.isnan(error) | (np.signbit(found) != np.signbit(nearest))] = np.inf
    error[np.isnan(found) & np.isnan(exact)] = 0
    worst = error.argmax()
    print(f"{name} {found.dtype}: {error[worst]:.2f} ULP")
    assert error[worst] <= limit, (name, [column[worst] for column in inputs], found[worst], nearest[worst])


def assert_same_bits(found, expected, name):
    """Any NaN matches any other."""
    assert found.dtype == expected.dtype, name
    differs = found.view(f"u{found.itemsize}") != expected.view(f"u{found.itemsize}")
    differs &= ~((found != found) & (expected != expected))
    assert not differs.any(), (name, np.flatnonzero(differs)[:5], found[differs][:5], expected[differs][:5])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", UNARY)
def test_ulp_of_unary_functions(name, dtype):
    reach = np.log(np.finfo(dtype).max) + 1
    quarter_turns = np.round(np.exp2(uniform(0, 22))) * np.pi / 2
    ranges = [uniform(-end, end) for end in (0.5, 2, 10, reach)]
    x = np.concatenate([special_floats(dtype), any_floats(dtype, 0), quarter_turns, *ranges]).astype(dtype)
    assert_within(4, name, on_device(getattr(lax, name), x), UNARY[name](x.astype(np.longdouble)), x)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("name", "exact"), [("pow", np.power), ("atan2", np.arctan2), ("div", np.divide)])
def test_ulp_of_binary_functions(name, exact, dtype):
    x, y = float_pairs(dtype)
    assert_within(4, name, on_device(getattr(lax, name), x, y), exact(x.astype(np.longdouble), y), x, y)


@pytest.mark.parametrize("dtype", FLOATS)
def test_remainders_are_exact(dtype):
    x, y = float_pairs(dtype)
    assert_within(0, "rem", on_device(lax.rem, x, y), np.fmod(x.astype(np.longdouble), y), x, y)


@pytest.mark.parametrize("dtype", [np.float16, *FLOATS])
def test_exact_operations_keep_nan_infinity_and_signed_zero(dtype):
    def compute(x, y):
        zero = dtype(0)
        roundings = [lax.round(x, method) for method in lax.RoundingMethod] + [lax.floor(x), lax.ceil(x)]
        extremes = [lax.max(x, y), lax.min(x, y), lax.max(x, zero), lax.min(x, zero)]
        return [*roundings, *extremes, -x, abs(x), lax.sign(x), x * zero, x - x, x != y, x <= y]

    x, y = all_pairs(special_floats(dtype))

    def extreme(choose, negative, a, b):
        return np.where((a == 0) & (b == 0), np.where(negative, -dtype(0), dtype(0)), choose(a, b))

    away = np.copysign(np.floor(np.abs(x.astype(np.longdouble)) + 0.5), x).astype(dtype)
    expected = [away, np.rint(x), np.floor(x), np.ceil(x)]
    for other in (y, np.zeros_like(y)):
        expected.append(extreme(np.maximum, np.signbit(x) & np.signbit(other), x, other))
        expected.append(extreme(np.minimum, np.signbit(x) | np.signbit(other), x, other))
    expected += [-x, abs(x), np.copysign(np.sign(x), x), x * dtype(0), x - x, x != y, x <= y]
    for index, (found, wanted) in enumerate(zip(on_device(compute, x, y), expected, strict=True)):
        assert_same_bits(found, wanted, index)


@pytest.mark.parametrize("dtype", FLOATS)
def test_rounding_is_exact_at_every_size(dtype):
    steps = np.array([-1.5, -0.75, -0.5, 0, 0.25, 0.5, 1.25, 1.5, 2.5])
    x = np.add.outer(np.exp2(np.arange(66)), steps).ravel().astype(dtype)
    x = np.concatenate([x, np.nextafter(x, 0), np.nextafter(x, np.inf)])
    x = x[x >= np.finfo(dtype).tiny]
    x = np.concatenate([x, -x])

    def compute(x):
        roundings = [lax.round(x, method) for method in lax.RoundingMethod]
        return [*roundings, lax.floor(x), lax.ceil(x), lax.rem(x, dtype(7)), lax.pow(dtype(-1), x)]

    away = np.trunc(x) + np.copysign(abs(x - np.trunc(x)) >= 0.5, x).astype(dtype)
    expected = [away, np.rint(x), np.floor(x), np.ceil(x), np.fmod(x, dtype(7)), np.power(dtype(-1), x)]
    for index, (found, wanted) in enumerate(zip(on_device(compute, x), expected, strict=True)):
        assert_same_bits(found, wanted, index)


def edge_integers(dtype):
    limits = np.iinfo(dtype)
    edges = [0, 1, 2, 7, limits.bits - 1, limits.bits, 33, limits.max, limits.min, limits.min + 1, -1, -7]
    return np.concatenate(
        [np.array([edge % 2**64 for edge in edges], np.uint64).astype(dtype), random(8, dtype)]
    )


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_edge_cases(dtype):
    def compute(x, y):
        shifts = [lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic]
        binary = [lax.add, lax.sub, lax.mul, lax.div, lax.rem, lax.max, lax.lt, *shifts]
        return [op(x, y) for op in binary] + [
            op(x) for op in (lax.clz, lax.population_count, lax.sign, lax.neg)
        ]

    operands = all_pairs(edge_integers(dtype))
    results = zip(on_device(compute, *operands), run_on("cpu", compute, *operands), strict=True)
    for index, (found, expected) in enumerate(results):
        assert_same_bits(found, expected, index)


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_and_integers_convert_with_saturation_and_one_rounding(dtype):
    powers = [
        sign * 2.0**bits * scale
        for sign in (1, -1)
        for bits in (7, 16, 31, 32, 63, 64)
        for scale in (1, 0.99)
    ]
    x = np.concatenate([special_floats(dtype), np.array(powers, dtype)])
    ties = np.array([2**63 + 2**39 + 1, 2**62 + 2**38 + 1, 2**62 + 2**9 + 1, 2**31 + 2**7 + 1], np.uint64)
    integers = [np.concatenate([edge_integers(kind), ties.astype(kind)]) for kind in INTEGERS]
    truncated, rounded = on_device(
        lambda x, integers: ([x.astype(kind) for kind in INTEGERS], [n.astype(dtype) for n in integers]),
        x,
        integers,
    )
    for found, limits in zip(truncated, map(np.iinfo, INTEGERS), strict=True):
        whole = [int(value) for value in np.nan_to_num(x)]
        assert found.tolist() == [min(max(value, limits.min), limits.max) for value in whole], limits.dtype
    for found, source in zip(rounded, integers, strict=True):
        assert_same_bits(found, source.astype(dtype), source.dtype)


@pytest.mark.parametrize(
    "dtype",
    [
        np.float16,
        ml_dtypes.bfloat16,
        ml_dtypes.float8_e4m3fn,
        ml_dtypes.float8_e5m2,
        ml_dtypes.float8_e4m3fnuz,
    ],
)
def test_every_narrow_float_widens_exactly_and_ties_round_to_even(dtype):
    size = np.dtype(dtype).itemsize
    narrow = np.arange(256**size, dtype=f"u{size}").view(dtype)
    wide = narrow.astype(np.float32)
    ties = wide[:-1] / 2 + wide[1:] / 2
    x = np.concatenate(
        [special_floats(np.float32), ties, *(np.nextafter(ties, end * ties) for end in (0, 2))]
    )
    widened, narrowed = on_device(lambda narrow, x: (narrow.astype(jnp.float32), x.astype(dtype)), narrow, x)
    assert_same_bits(widened, wide, "widened")
    assert_same_bits(narrowed, x.astype(dtype), "narrowed")


def test_a_subnormal_is_zero_to_every_operation_or_to_none():
    """Otherwise `where(p > 0, p * log(p), 0)` would be NaN or infinite."""
    x = np.array([1e-45, 1e-42, 1e-39], np.float32)
    positive, logarithm, root = on_device(lambda x: (x > 0, lax.log(x), lax.pow(x, np.float32(0.25))), x)
    seen = np.where(positive, x, 0).astype(np.longdouble)
    assert_within(4, "log", logarithm, np.log(seen), x)
    assert_within(4, "pow", root, seen**0.25, x)


def test_whole_powers_are_exact():
    x, y = np.array(list(itertools.product(range(-15, 16), range(7))), np.float32).T
    np.testing.assert_array_equal(on_device(lax.pow, x, y), x.astype(np.int64) ** y.astype(np.int64))


@parent_only
@pytest.mark.parametrize("name", ["mesa22", slow("swiftshader")])
def test_on_other_drivers(name):
    run_tests(__file__, **driver(name))


@parent_only
def test_with_a_gpus_corrections():
    """A CPU driver alone would never run the corrected division and root, or our own widening of f16."""
    selection = "div or sqrt or remainders or exact_operations or float16"
    run_tests(__file__, "-k", selection, VKPJRT_PROFILE="adreno740")


@parent_only
@pytest.mark.parametrize(
    ("profile", "schedule", "corrected"), [("h100", "cpu", True), ("none", "gpu", False)]
)
def test_the_schedule_does_not_decide_whether_to_correct(profile, schedule, corrected, tmp_path):
    code = """
        x = np.ones(100, np.float32)
        jax.jit(jax.lax.div).lower(x, x).compile()
        jax.jit(jax.lax.sqrt).lower(x).compile()
    """
    run_python(code, VKPJRT_PROFILE=profile, VKPJRT_SCHEDULE=schedule, VKPJRT_DUMP_DIR=tmp_path)
    kernels = [run("spirv-dis", path).stdout for path in tmp_path.glob("*/*.spv")]
    # Only the correction's residual has multiply-adds.
    assert [" Fma " in kernel for kernel in kernels] == [corrected] * 2


#: Each value of GALLIUM_OVERRIDE_CPU_CAPS, and the first feature that it takes away.
INSTRUCTION_SETS = {"avx": "avx512f", "sse4.1": "avx", "sse2": "sse3"}


def held_to(instruction_set, name, cache):
    """The variables that hold a lavapipe to an instruction set. Its shader cache is not keyed by one."""
    if platform.machine() != "x86_64":
        pytest.skip("only x86 has these instruction sets")
    variables = {"GALLIUM_OVERRIDE_CPU_CAPS": instruction_set, "MESA_SHADER_CACHE_DIR": cache, **driver(name)}
    report = run_python("jax.devices('vulkan')", GALLIUM_DUMP_CPU="true", **variables)
    assert f"util_cpu_caps.has_{INSTRUCTION_SETS[instruction_set]} = 0" in report.stdout + report.stderr
    return variables


@parent_only
@pytest.mark.parametrize(("name", "instruction_set"), [("mesa26", "avx"), ("mesa22", "sse2")])
def test_exact_results_on_older_processors(name, instruction_set, tmp_path):
    selection = "rounding or remainders or exact_operations or float16"
    run_tests(__file__, "-k", selection, **held_to(instruction_set, name, tmp_path))


@pytest.mark.slow
@parent_only
@pytest.mark.parametrize("instruction_set", INSTRUCTION_SETS)
@pytest.mark.parametrize("name", ["mesa26", "mesa22"])
def test_everything_on_older_processors(name, instruction_set, tmp_path):
    run_tests(__file__, **held_to(instruction_set, name, tmp_path))
