"""Puts JAX on the platform "vulkan", and fails a test on any message from the validation layer."""

import os

import pytest

os.environ.setdefault("JAX_PLATFORMS", "vulkan,cpu")
pytest.register_assert_rewrite("helpers")

from helpers import has_validation_message  # noqa: E402 (JAX reads JAX_PLATFORMS on import)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """The layer writes to the process's standard output, which pytest captures."""
    report = yield
    output = "".join(text for title, text in report.sections if title.endswith(call.when))
    if not report.failed and has_validation_message(output):
        report.outcome = "failed"
        report.longrepr = "the validation layer reported a fault: see the captured output"
    return report
