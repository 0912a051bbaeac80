"""The GPU family's kernels under the validation layer's GPU-assisted checks, on lavapipe.

The layer checks each load and store, so it sees a read outside every buffer, which the guards cannot.
tests/core/runtime/assisted.rs plants such a read, with the same settings.
"""

import pytest

from helpers import ROOT, driver, run_tests

ASSISTED = {
    "VK_KHRONOS_VALIDATION_GPUAV_ENABLE": "true",
    "VK_KHRONOS_VALIDATION_GPUAV_SAFE_MODE": "true",
    # The layer warns of each feature that it turns on for itself.
    "VK_KHRONOS_VALIDATION_REPORT_FLAGS": "error",
}


@pytest.mark.slow
@pytest.mark.parametrize("file", ["test_kernels.py", "test_random_programs.py::test_random_program"])
def test_no_kernel_leaves_its_buffers(file):
    run_tests(ROOT / "tests" / file, VKPJRT_SCHEDULE="gpu", timeout=3600, **ASSISTED, **driver("mesa26"))
