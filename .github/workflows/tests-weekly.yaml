name: tests-weekly

on:
  schedule:
    - cron: "17 3 * * 0"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  tests:
    # The tests need up to 70 GB of disk. The variable names a runner that has it.
    runs-on: ${{ vars.TESTS_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/jaxbake
        with:
          make-room: true
      # Ubuntu 24.04 otherwise denies the tests' rootless Podman its user namespace.
      - if: runner.environment == 'github-hosted'
        run: sudo sysctl --ignore kernel.apparmor_restrict_unprivileged_userns=0
      - run: bash .ci/run test-all
        env:
          JAXBAKE_GITHUB: "0" # the tests' own runs of jaxbake do not belong in the job's summary
