name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install -e ".[dev]"
      - run: ruff check && ruff format --check
      - run: for platform in linux darwin win32; do mypy --platform "$platform"; done

  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15, windows-2025]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install the sandbox and the terminal tools
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -q
          sudo apt-get install -y -q bubblewrap tmux vim zsh
          # Ubuntu 24.04 otherwise denies bubblewrap its user namespace.
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install the terminal tools
        if: runner.os == 'macOS'
        run: brew install tmux
      - run: python -m pip install -e ".[dev]" uv
      - run: outlast doctor
      - run: python -m pytest -n auto -rsfE
        if: ${{ !cancelled() }}
