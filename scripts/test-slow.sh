#!/bin/bash
# Usage: test-slow.sh RELEASE_LIBRARY. The tests that take too long for `make test`.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/test-environment.sh

cargo build --locked --lib --features command
VKPJRT_TEST_LONG=1 cargo test --locked --features command --test core runtime::
# The debug build audits each plan's barriers and memory.
for profile in none h100 adreno740; do
    VKPJRT_PROFILE=$profile VKPJRT_TEST_PROGRAMS=400 VKPJRT_GUARDS=true \
        pytest -n auto --maxprocesses 8 tests/test_random_programs.py::test_random_program \
        tests/test_random_control_flow.py
done
VKPJRT_LIBRARY=$1 pytest -m slow
