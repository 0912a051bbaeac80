#!/bin/sh
# Usage: on-gpu.sh DRIVER:CHIP /path/to/PROGRAM ARGUMENT...
# Runs a program on one of Mesa's GPU drivers, over a shim that stands in for the kernel and the hardware.
# The driver compiles, but nothing is computed. unpack-debian.sh unpacks the drivers.
# For panvk the program must be one for arm64, as build-for-arm.sh makes.
set -eu
tools=$(cd "$(dirname "$0")/.." && pwd)/.tools
driver=${1%%:*} chip=${1#*:}
shift
case $driver in
    anv) icd=intel shim=intel; export INTEL_STUB_GPU_PLATFORM="$chip" ;;
    honeykrisp) icd=asahi shim=asahi; export AGX_GPU_ID="$chip" ;;
    nvk) icd=nouveau shim=nouveau; export NOUVEAU_CHIPSET="$chip" ;;
    panvk) icd=panfrost shim=panfrost; export PAN_GPU_ID="$chip" ;;
    radv) icd=radeon shim=amdgpu; export AMDGPU_GPU_ID="$chip" ;;
    turnip) icd=freedreno shim=freedreno; export FD_GPU_ID="$chip" ;;
    *) echo "The drivers are anv, honeykrisp, nvk, panvk, radv and turnip, not $driver." >&2; exit 2 ;;
esac
if [ "$driver" = panvk ]; then
    root=${VKPJRT_TEST_ARM_DRIVERS:-$tools/arm-drivers} maker=arm-tools
    libraries=$root/usr/lib/aarch64-linux-gnu
else
    root=${VKPJRT_TEST_GPU_DRIVERS:-$tools/gpu-drivers} maker=test-tools
    libraries=$root/usr/lib/x86_64-linux-gnu
fi
[ -d "$libraries" ] || { echo "There are no GPU drivers in $root: run make $maker." >&2; exit 2; }

unset VK_ICD_FILENAMES VK_INSTANCE_LAYERS
VK_DRIVER_FILES=$(ls "$root/usr/share/vulkan/icd.d/$icd"_icd*.json)
export VK_DRIVER_FILES VK_LOADER_LAYERS_DISABLE='~implicit~' MESA_SHADER_CACHE_DISABLE=true
# The drivers may need a newer glibc than the system's, so their own loader starts the program.
set -- --library-path "$libraries" --preload "$libraries/lib${shim}_noop_drm_shim.so" "$@"
if [ "$driver" = panvk ]; then
    exec "$root/usr/bin/qemu-aarch64" -cpu cortex-a76 "$libraries/ld-linux-aarch64.so.1" "$@"
fi
exec "$libraries/ld-linux-x86-64.so.2" "$@"
