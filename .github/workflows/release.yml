name: Release

on:
  push:
    tags: ["v*"]
  # Builds the packages, and releases nothing.
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          # The runner's glibc is the oldest that its executable can need.
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-22.04 }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-22.04-arm }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: aarch64-apple-darwin, runner: macos-15 }
          - { target: x86_64-pc-windows-msvc, runner: windows-2022 }
          - { target: aarch64-pc-windows-msvc, runner: windows-11-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    env:
      TARGET: ${{ matrix.target }}
      RUSTUP_TOOLCHAIN: "1.95"
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
      CARGO_TARGET_AARCH64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo install --locked --path crates/cli --target "$TARGET" --root built
      - name: Check that the tag is this version
        if: github.ref_type == 'tag'
        run: test "$(built/bin/hedgerow --version)" = "hedgerow ${GITHUB_REF_NAME#v}"
      - name: Try each guarantee on this system
        if: runner.os != 'Windows'
        run: built/bin/hedgerow doctor
      - name: Pass the self-check with no setup
        if: matrix.runner == 'windows-11-arm'
        run: built/bin/hedgerow run -- powershell -c "git status"
      - name: Set up, and pass the self-check
        if: runner.os == 'Windows'
        run: built/bin/hedgerow setup && built/bin/hedgerow run -- powershell -c "git status"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: built/bin

  package:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: built
      - name: Pack
        run: |
          chmod +x built/*/*
          builds=()
          for folder in built/*; do builds+=("${folder#built/}=$folder"); done
          packaging/package.py packages "${builds[@]}"
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: packages
      - name: Draft the release
        if: github.ref_type == 'tag'
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" packages/* --draft --verify-tag --generate-notes
