#!/bin/bash
# Usage: fuzz.sh SECONDS [TARGET...]. The seeds are the programs that `make test` dumped.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/test-environment.sh
seconds=$1
targets=${*:2}
[ -n "$targets" ] || targets=$(basename -s .rs fuzz/targets/*.rs)

[ -d .tools/dump ] || scripts/test.sh
export PATH=$PATH:$PWD/.tools/fuzz/bin
command -v cargo-fuzz > /dev/null || cargo install --locked --debug --root .tools/fuzz cargo-fuzz
python fuzz/seed.py .tools/dump

# What parses and compiles is safe Rust, so assertions and overflow checks stand in for a sanitizer.
unset VK_INSTANCE_LAYERS
export CARGO_PROFILE_RELEASE_LTO=off CARGO_PROFILE_RELEASE_STRIP=none CARGO_PROFILE_RELEASE_OPT_LEVEL=1
build=(--sanitizer none --features libfuzzer --codegen-units 64)
for target in $targets; do cargo fuzz build "${build[@]}" "$target"; done
# One target for each core.
printf '%s\n' $targets | xargs -P "$(nproc)" -I TARGET cargo fuzz run "${build[@]}" TARGET -- \
    -max_total_time="$seconds" -timeout=60 -rss_limit_mb=4096 -print_final_stats=1
