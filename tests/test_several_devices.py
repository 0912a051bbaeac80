"""Runs the files of on_four_devices/, each in a process that has such devices."""

import pytest

from helpers import ROOT, driver, run_tests, slow

FOLDER = ROOT / "tests/on_four_devices"
FOUR = {"VKPJRT_DEVICES": "0,0,0,0"}


@pytest.mark.parametrize("name", ["collectives", "sharded_jit", "random_shardings"])
def test_on_one_driver(name):
    run_tests(FOLDER / f"{name}.py", **FOUR)


@pytest.mark.parametrize("selection", ["order_of_the_devices or rounds or loops", slow("")])
def test_on_two_drivers_with_staging(selection):
    settings = {"VKPJRT_DEVICES": "0,1,1,0", "VKPJRT_STAGING": "on", "VKPJRT_GUARDS": "on"}
    run_tests(FOLDER / "collectives.py", "-k", selection, **settings, **driver("mesa26", "swiftshader"))


@pytest.mark.slow
def test_every_type():
    run_tests(FOLDER / "collectives.py", "-m", "slow", **FOUR)


@pytest.mark.slow
def test_many_random_programs():
    run_tests(FOLDER / "random_shardings.py", VKPJRT_TEST_PROGRAMS=200, VKPJRT_GUARDS="on", **FOUR)
