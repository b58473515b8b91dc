name: CI

on:
  pull_request:
  merge_group:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  tests:
    runs-on: ubuntu-24.04 # on later images, setup-python has nothing before 3.10
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          # The last is the default. Relay needs 3.10, and 3.8 is the oldest that a project may have.
          python-version: |
            3.8
            3.10
            3.11
      - name: Let the tests give act a network namespace of its own
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  quick-tests:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - run: python -m pip install --requirement tests/quick-requirements.txt --editable .
      - run: python -m pytest "@tests/quick.txt" # what `make test-quick` runs, as Windows has no make

  # The action as a user has it, on each system: it passes a right export, and fails one that is wrong on purpose.
  examples:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    permissions:
      contents: read
      pull-requests: write # for the comment
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - run: python -m pip install torch==2.13.0 onnxscript==0.7.2
      - uses: ./ # zizmor: ignore[self-repository] as $/ does not exist on Enterprise Server
        with:
          working-directory: examples/torch
          models: classifier
          comment: on-failure
          comment-id: ${{ matrix.os }}
      - id: faulty
        uses: ./ # zizmor: ignore[self-repository] as $/ does not exist on Enterprise Server
        continue-on-error: true
        with:
          config: examples/quickstart/onnx-gate.yaml
          comment: never
      - name: Only the faulty model failed
        shell: bash
        env:
          FOUND: ${{ steps.faulty.outcome }} ${{ steps.faulty.outputs.status }} ${{ steps.faulty.outputs.failed-models }}
        run: test "$FOUND" = 'failure fail ["accelerator"]'
