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
          python-version-file: .python-version
      - run: python -m pip install -e ".[dev]"
      - run: ruff check && ruff format --check && lint-imports
      - run: for platform in linux darwin win32; do mypy --platform "$platform"; done

  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      OUTLAST_TEST_NODE_MODULES: ${{ github.workspace }}/../node/node_modules
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - uses: actions/setup-node@v5
        with:
          node-version: "26"
      - name: Install the sandbox, the terminal tools and the shells
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -q
          sudo apt-get install -y -q bubblewrap fish iproute2 tmux vim zsh
          # Ubuntu 24.04 otherwise denies bubblewrap its user namespace.
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install the terminal tools and the shells
        if: runner.os == 'macOS'
        run: brew install fish tmux
      # The tests start these through node_modules/.bin, which holds no programs on Windows.
      - name: Install the clients and servers that the tests talk to
        if: runner.os != 'Windows'
        run: mkdir ../node && cp .ci/package.json ../node && npm install --prefix ../node
      - run: python -m pip install -e ".[dev]" uv
      - run: outlast doctor
      - run: python -m pytest -n auto -rsfE
        if: ${{ !cancelled() }}
