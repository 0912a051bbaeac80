#!/bin/sh
# Builds the command for arm64, where Mali's driver is, and prints its path. Run `make arm-tools` first.
set -eu
folder=$(python3 "$(dirname "$0")/cross.py" build linux-aarch64)
echo "$folder/vkpjrt"
