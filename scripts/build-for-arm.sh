#!/bin/sh
# Builds the command for arm64, where Mali's driver is, and prints its path. Run `make arm-tools` first.
set -eu
cd "$(dirname "$0")/.."
target=aarch64-unknown-linux-gnu
export PATH="${VKPJRT_TEST_ARM_COMPILER:-$PWD/.tools/arm-compiler}/bin:$PATH"
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target}/arm"
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
# The driver takes most of the time, so optimising would cost more than it saves.
CARGO_PROFILE_DEV_OPT_LEVEL=0 cargo build --locked --features command --bin vkpjrt --target $target
echo "$CARGO_TARGET_DIR/$target/debug/vkpjrt"
