"""Seeded random programs against JAX's CPU back end. Fusion and memory planning go wrong between ops.

VKPJRT_TEST_PROGRAMS sets how many programs to try, and VKPJRT_PROFILE whose decisions they get.
"""

import json
import os

import jax
import numpy as np
import pytest

from helpers import assert_close, run_on, run_tests, slow
from random_programs import Program, arguments_for


@pytest.mark.parametrize("seed", range(int(os.environ.get("VKPJRT_TEST_PROGRAMS", "25"))))
def test_random_program(seed):
    arguments = arguments_for(seed)

    def function(*arguments):
        program = Program(seed, arguments)
        last = program.grow(4 + seed % 20)
        return [last, program.value(), *(program.like(argument.shape) for argument in arguments[:2])]

    expected = run_on("cpu", function, *arguments)
    compiled = jax.jit(function, donate_argnums=(0, 1) if seed % 2 else ())
    actual = compiled(*jax.device_put(arguments, jax.devices("vulkan")[0]))
    for got, want in zip(actual, expected, strict=True):
        assert_close(np.asarray(got), want, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("profile", "architecture"), [("h100", "Nvidia"), ("adreno740", "Adreno"), slow("mali-g610", "Mali")]
)
def test_under_a_profile(profile, architecture, tmp_path):
    settings = {"VKPJRT_PROFILE": profile, "VKPJRT_SCHEDULE": "auto", "VKPJRT_DUMP_DIR": tmp_path}
    run_tests(f"{__file__}::test_random_program", VKPJRT_TEST_PROGRAMS=36, VKPJRT_GUARDS=1, **settings)
    targets = [json.loads(path.read_text()) for path in tmp_path.glob("*/target.json")]
    assert len(targets) >= 36
    assert {target["architecture"] for target in targets} == {architecture}
