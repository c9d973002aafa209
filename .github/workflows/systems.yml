# Each system must give the bits of x86-64 Linux, from its own compile and from files built there.
name: Systems

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  cases:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: sudo apt-get update && sudo apt-get install --yes lld
      - run: make system-cases
      - uses: actions/upload-artifact@v5
        with:
          name: cases
          path: build/cases

  check:
    needs: cases
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, library: digits.so, linked: digits.so }
          - { runner: ubuntu-24.04-arm, library: digits.so, linked: digits.so }
          - { runner: macos-15, library: digits.dylib, linked: digits.dylib }
          - { runner: windows-2025, library: digits.dll, linked: digits.lib }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v6
        with:
          name: cases
          path: cases
      - run: python -m pip install . pytest
      - run: python -m pytest -v tests/systems/check_this_system.py
        env:
          QNNC_CASES: ${{ github.workspace }}/cases
      - run: python examples/digits/demo.py
      - name: The C example, with this system's own linker
        run: |
          qnnc compile examples/digits/digits.qdq.onnx -o ${{ matrix.library }}
          search=()
          [[ $RUNNER_OS == Windows ]] || search=("-Wl,-rpath,$PWD")
          clang examples/c/classify.c ${{ matrix.linked }} -I. "${search[@]}" -o classify.exe
          ./classify.exe < examples/c/digit.txt | grep "digit: 2"
