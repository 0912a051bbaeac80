# Builds each system's archive and wheel on that system, tests them there, and attaches them to a draft release.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: linux-x86_64, runner: ubuntu-24.04 }
          - { system: linux-aarch64, runner: ubuntu-24.04-arm }
          - { system: windows-x86_64, runner: windows-2025 }
          - { system: macos-arm64, runner: macos-15 }
          - { system: android-arm64, runner: ubuntu-24.04 }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install the build tools
        run: python -m pip install hatchling
      - name: Install the linker for an old glibc
        if: startsWith(matrix.system, 'linux')
        run: python -m pip install ziglang==0.15.2 cargo-zigbuild==0.24.0
      - name: Install Rust for Android, whose NDK the runner has
        if: matrix.system == 'android-arm64'
        run: rustup target add aarch64-linux-android
      - name: Build
        run: python scripts/dist.py ${{ matrix.system }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.system }}
          path: dist/*

  test:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: linux-x86_64, runner: ubuntu-24.04 }
          - { system: linux-aarch64, runner: ubuntu-24.04-arm }
          - { system: windows-x86_64, runner: windows-2025 }
          - { system: macos-arm64, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v4
        with:
          name: ${{ matrix.system }}
          path: dist

      - name: Install lavapipe
        if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y libvulkan1 mesa-vulkan-drivers
      - name: Install MoltenVK, and no loader
        if: runner.os == 'macOS'
        run: brew install molten-vk
      - name: Install the loader and lavapipe
        if: runner.os == 'Windows'
        id: msys
        uses: msys2/setup-msys2@v2
        with:
          msystem: UCRT64
          install: mingw-w64-ucrt-x86_64-mesa mingw-w64-ucrt-x86_64-vulkan-loader
      - name: Register lavapipe, since the loader ignores an administrator's variables
        if: runner.os == 'Windows'
        shell: pwsh
        run: |
          $root = '${{ steps.msys.outputs.msys2-location }}\ucrt64'
          $manifest = (Get-ChildItem $root -Recurse -Filter 'lvp_icd*.json' | Select-Object -First 1).FullName
          reg add HKLM\SOFTWARE\Khronos\Vulkan\Drivers /v $manifest /t REG_DWORD /d 0 /f
          Get-ChildItem "$root\bin\*.dll" | Where-Object { -not (Test-Path "$env:WINDIR\System32\$($_.Name)") } |
            Copy-Item -Destination "$env:WINDIR\System32"

      - name: Install the wheel
        run: python -m pip install dist/*.whl absl-py
      - name: Check the device
        run: vkpjrt check
      - name: Run JAX
        run: |
          python tests/systems/jax_programs.py
          python benches/harnesses.py --every=24 --need=99
      - name: Build and run a C program against the archive
        run: |
          python -c "import glob, shutil; shutil.unpack_archive(*glob.glob('dist/*.zip') + glob.glob('dist/*.tar.gz'), 'unpacked')"
          prefix=$(echo "$PWD"/unpacked/*)
          cmake -S examples/c -B first -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_RUNTIME_OUTPUT_DIRECTORY_DEBUG="$prefix/bin" -DCMAKE_BUILD_TYPE=Debug
          cmake --build first --target first
          "$prefix/bin/first"
      - name: Run the Rust tests
        run: cargo test --locked --features command

  release:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Attach everything to a draft release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --draft --repo "$GITHUB_REPOSITORY" --title "$GITHUB_REF_NAME"
