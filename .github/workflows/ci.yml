name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  lavapipe:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      # Wine runs in a user namespace, which Ubuntu forbids by default.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: bash .ci/run

  # Metal on macOS, and DirectX 12's software adapter on Windows, with the Windows SDK's DXC.
  native:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 150
    env:
      # Faiss and scikit-learn each bring an OpenMP library, and on macOS the threads of two can crash.
      OMP_NUM_THREADS: 1
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      # hnswlib has no wheels, and builds with the runner's C++ compiler.
      - run: python -m pip install ".[test]"
      - run: python -m wgpukernels info
      - run: python -m wgpukernels selftest
        timeout-minutes: 30
      - run: python -m wgpukernels demo
        timeout-minutes: 10
      # A test that hangs prints its stack before the job is ended.
      - run: python -m pytest -n 2 -m "not slow" -o faulthandler_timeout=900
