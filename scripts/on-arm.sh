#!/bin/sh
# Usage: on-arm.sh PROGRAM ARGUMENT...
# Runs a program for Linux on arm64 under qemu, on Debian's lavapipe. Run `make arm-tools` first.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)/.tools/arm-drivers
[ -e "$root.done" ] || { echo "There is no emulator in $root: run make arm-tools." >&2; exit 2; }

unset LD_LIBRARY_PATH VK_ICD_FILENAMES VK_INSTANCE_LAYERS VK_LAYER_PATH VKPJRT_LIBRARY
export VK_DRIVER_FILES="$root/usr/share/vulkan/icd.d/lvp_icd.json" VK_LOADER_LAYERS_DISABLE='~implicit~'
exec "$root/usr/bin/qemu-aarch64" -cpu cortex-a76 -L "$root" "$@"
