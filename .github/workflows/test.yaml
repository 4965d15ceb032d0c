name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        targets: [lint unit, demo e2e, e2e-node]
    steps:
      # e2e/released.sh builds an earlier commit.
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}
      - uses: actions/setup-java@v4
        with: {distribution: temurin, java-version: 17}
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      # The runners have cgroup v2, on which the tests' own node cannot start.
      - name: Start kind
        if: matrix.targets == 'e2e-node'
        run: |
          sudo apt-get update -qq
          kind create cluster --kubeconfig "$RUNNER_TEMP/kind" --wait 3m
          echo "SAVEGATE_E2E_KUBECONFIG=$RUNNER_TEMP/kind" >>"$GITHUB_ENV"
          echo "SAVEGATE_E2E_IMPORT=kind load image-archive" >>"$GITHUB_ENV"
      - run: make ${{ matrix.targets }}

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: docker build --tag savegate .
      - run: docker run --rm --read-only savegate crds flinkjobupgrades | diff - crds/flinkjobupgrades.yaml
