#!/bin/bash
# Everything that `make test` checks, cheapest first.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/test-environment.sh

step() {
    echo "== [${SECONDS} s] $*"
    "$@"
}

# A message from the validation layer fails the run, as tests/conftest.py sees to for Python.
rust_tests() {
    cargo test --locked --features command 2>&1 | tee .tools/rust-tests.log
    ! grep -E 'Validation (Error|Warning|Performance Warning)|VUID-|SYNC-HAZARD' .tools/rust-tests.log
}

validate_kernels() {
    local count
    count=$(find "$VKPJRT_DUMP_DIR" -name '*.spv' | wc -l)
    echo "$count kernels"
    [ "$count" -gt 0 ]
    # Only kernels with this extension may need Vulkan 1.3.
    local search=(-rZ --include '*.spv' SPV_NV_cooperative_matrix2 "$VKPJRT_DUMP_DIR")
    { grep -L "${search[@]}" || true; } | xargs -0 -n 1 -P "$(nproc)" spirv-val --target-env vulkan1.2
    { grep -l "${search[@]}" || true; } | xargs -0 -r -n 1 -P "$(nproc)" spirv-val --target-env vulkan1.3
}

export VKPJRT_DUMP_DIR=$PWD/.tools/dump
rm -rf "$VKPJRT_DUMP_DIR" "$VKPJRT_CACHE_DIR"

step cargo fmt --all --check
step ruff format --check
step ruff check
step mypy
step cargo clippy --locked --workspace --all-targets --features command -- -D warnings
step python scripts/cross.py check
step cargo build --locked --lib --bins --tests --features command -p vkpjrt -p vkpjrt-static
step rust_tests
step pytest -n auto --maxprocesses 8 --dist worksteal
step validate_kernels
echo "== [${SECONDS} s] passed"
