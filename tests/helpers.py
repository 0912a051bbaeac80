"""What the Python tests share: comparing with JAX's CPU back end, and running under other settings."""

import functools
import itertools
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
_PROGRAM_NUMBERS = itertools.count()
_TOLERANCES = {"bfloat16": 2e-2, "float16": 2e-3, "float32": 1e-5, "float64": 1e-12}


def run_on(platform, function, *arguments):
    """Compiles `function` for a platform. Its arguments arrive at run time, so nothing is folded."""
    device = jax.devices(platform)[0]

    # Under one name, a test's second shape would get kernels whose sizes vary, not those that it is about.
    def named(*arguments):
        return function(*arguments)

    named.__name__ = f"program{next(_PROGRAM_NUMBERS)}"
    with jax.default_device(device):
        results = jax.jit(named)(*jax.device_put(arguments, device))
    assert all(result.devices() == {device} for result in jax.tree.leaves(results))
    return jax.tree.map(np.asarray, results)


def compile_for(platform, function, *arguments, **options):
    """Only the arguments' shapes and types count. The options are those of `jax.jit`."""
    sharding = jax.sharding.SingleDeviceSharding(jax.devices(platform)[0])
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), arguments)
    return jax.jit(function, **options).lower(*shapes).compile()


def placeholders(*shapes, dtype=np.float32):
    """Arguments for a program that is only compiled."""
    return [jax.ShapeDtypeStruct(shape, dtype) for shape in shapes]


def assert_matches_cpu(function, *arguments, rtol=None, atol=None):
    """Integers must be equal. Floats must be close for their type, with NaN and infinity in place."""
    actual, expected = (run_on(platform, function, *arguments) for platform in ("vulkan", "cpu"))
    jax.tree.map(functools.partial(assert_close, rtol=rtol, atol=atol), actual, expected)


def assert_close(actual, expected, rtol=None, atol=None):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if not jnp.issubdtype(expected.dtype, jnp.inexact):
        np.testing.assert_array_equal(actual, expected)
        return
    default = _TOLERANCES.get(jnp.finfo(expected.dtype).dtype.name, 0)
    wide = np.complex128 if np.iscomplexobj(expected) else np.float64
    rtol, atol = (default if given is None else given for given in (rtol, atol))
    np.testing.assert_allclose(actual.astype(wide), expected.astype(wide), rtol=rtol, atol=atol)


def random(shape, dtype=np.float32, seed=0):
    """Normal floats, integers over their whole range, or fair bools."""
    generator = np.random.default_rng(seed)
    if dtype in (bool, np.bool_):
        return np.asarray(generator.random(shape) < 0.5)
    if jnp.issubdtype(dtype, jnp.integer):
        limits = jnp.iinfo(dtype)
        wide = np.int64 if limits.min < 0 else np.uint64
        values = generator.integers(limits.min, limits.max, shape, wide, endpoint=True)
    elif jnp.issubdtype(dtype, jnp.complexfloating):
        values = generator.standard_normal(shape) + 1j * generator.standard_normal(shape)
    else:
        values = generator.standard_normal(shape)
    return np.asarray(values).astype(dtype)


def randoms(*shapes, dtype=np.float32):
    return [random(shape, dtype, seed) for seed, shape in enumerate(shapes)]


def whole_numbers(*shapes, dtype=np.float32):
    """Sums of these are exact in any order, so the comparison can be too."""
    return [np.round(2 * array).astype(dtype) for array in randoms(*shapes)]


def driver(*names):
    """The variable that selects drivers by name: mesa22, mesa26, swiftshader or radv."""
    variables = [f"VKPJRT_TEST_{name.upper()}" for name in names]
    for variable in variables:
        if not os.environ.get(variable):
            pytest.skip(f"{variable} does not name a driver")
    return {"VK_ICD_FILENAMES": ":".join(os.environ[variable] for variable in variables)}


def slow(*values):
    """One case of a parametrised test, which only `make test-slow` runs."""
    return pytest.param(*values, marks=pytest.mark.slow)


def has_validation_message(output):
    return re.search(r"Validation (Error|Warning|Performance Warning)|VUID-|SYNC-HAZARD", output) is not None


def run(*command, status=0, cwd=None, timeout=900, **variables):
    """Runs a program and checks its exit status. A variable that is given as None is unset."""
    environment = {name: str(value) for name, value in (os.environ | variables).items() if value is not None}
    done = subprocess.run(
        [str(word) for word in command],
        env=environment,
        cwd=cwd,
        timeout=timeout,
        capture_output=True,
        text=True,
    )
    output = done.stdout + done.stderr
    assert done.returncode == status, output
    assert not has_validation_message(output), output
    return done


def run_python(code, **options):
    """Runs code in a new process, with `jax`, `jnp` and `np` imported."""
    prelude = "import jax, jax.numpy as jnp, numpy as np\n"
    return run(sys.executable, "-c", prelude + textwrap.dedent(code), **options)


def run_tests(*selection, **variables):
    """Runs tests in a new process: `run_tests(__file__, "-k", "matmul", **driver("mesa22"))`."""
    done = run(
        sys.executable,
        "-m",
        "pytest",
        "-qx",
        "-pno:cacheprovider",
        *selection,
        cwd=ROOT,
        VKPJRT_TEST_CHILD=1,
        **variables,
    )
    if not re.search(r"\d+ passed", done.stdout):
        pytest.skip(f"the new process skipped every test: {done.stdout}")


#: For a test that calls `run_tests` on its own file, so that the new process does not do so again.
parent_only = pytest.mark.skipif("VKPJRT_TEST_CHILD" in os.environ, reason="already in a child process")
