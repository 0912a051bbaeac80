# Source this at the root of the checkout, after `make test` has set up once, to run single tests.
# It picks the drivers, turns on the validation layer, and keeps caches out of the user's own.

tools=$PWD/.tools
export PATH="$PWD/.venv/bin:$PATH:$tools/mesa/bin"
export PYTHONPATH="$PWD/python"
export VKPJRT_LIBRARY="${CARGO_TARGET_DIR:-$PWD/target}/debug/libvkpjrt.so"
export VKPJRT_CACHE_DIR="$tools/cache" MESA_SHADER_CACHE_DIR="$tools/mesa-cache"
export VKPJRT_TEST_PJRT_HEADERS="$tools/pjrt"
# Without it lavapipe makes a folder of its own, and fails when two processes do so at once.
export XDG_RUNTIME_DIR="${XDG_RUNTIME_DIR:-$tools}"

# Sets a variable to the first of some files that exists.
driver() {
    variable=$1
    shift
    for file in "$@"; do
        if [ -f "$file" ]; then export "$variable=$file" && return; fi
    done
}
system=/usr/share/vulkan/icd.d
driver VKPJRT_TEST_MESA22 "$system/lvp_icd.$(uname -m).json" "$system/lvp_icd.json"
driver VKPJRT_TEST_RADV "$system/radeon_icd.$(uname -m).json" "$system/radeon_icd.json"
driver VKPJRT_TEST_MESA26 "$tools/mesa/share/vulkan/icd.d/lvp_icd.$(uname -m).json"
driver VKPJRT_TEST_SWIFTSHADER "$tools/swiftshader/vk_swiftshader_icd.json"
if [ -e "$tools/gpu-drivers.done" ]; then export VKPJRT_TEST_GPU_DRIVERS="$tools/gpu-drivers"; fi
if [ -e "$tools/arm-drivers.done" ]; then export VKPJRT_TEST_ARM_DRIVERS="$tools/arm-drivers"; fi
if [ -e "$tools/exporters.done" ]; then export VKPJRT_TEST_EXPORTERS="$tools/exporters/bin/python"; fi
unset VK_DRIVER_FILES
export VK_ICD_FILENAMES="${VKPJRT_TEST_MESA26:-${VKPJRT_TEST_MESA22:?the tests need lavapipe, which is in the package mesa-vulkan-drivers}}"

export VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation
if [ -d "$tools/mesa/share/vulkan/explicit_layer.d" ]; then
    export VK_LAYER_PATH="$tools/mesa/share/vulkan/explicit_layer.d"
    export LD_LIBRARY_PATH="$tools/mesa/layer${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
    export VK_KHRONOS_VALIDATION_VALIDATE_SYNC=true VK_KHRONOS_VALIDATION_REPORT_FLAGS=error,warn
else
    export VK_LAYER_ENABLES=VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT
fi
