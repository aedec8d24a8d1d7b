---
name: CI

"on":
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  make:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - {target: lint, python: "3.11"}
          - {target: release-check, python: "3.11"}
          - {target: test-core-2.19, python: "3.11"}
          - {target: test-core-2.22, python: "3.13"}
          - {target: acceptance, python: "3.11"}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: make ${{ matrix.target }}

  scenarios:
    name: make scenarios
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # The guest's image is built with mmdebstrap, as root on Debian.
    container:
      image: python:3.11-bookworm
      options: --privileged
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: make --jobs=2 --output-sync scenarios
