name: tests

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: tests-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/jaxbake
        with:
          make-room: true
      - run: bash .ci/run
        env:
          JAXBAKE_GITHUB: "0" # the tests' own runs of jaxbake do not belong in the job's summary
