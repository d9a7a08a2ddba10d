name: images

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  # Any pip requirement: a version, a wheel's URL or a git URL.
  JAXBAKE_REQUIREMENT: "@REQUIREMENT@"

jobs:
  locks:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: pipx install "$JAXBAKE_REQUIREMENT"
      - run: jaxbake lock --check --matrix "@MATRIX@"
      - run: jaxbake plan --matrix "@MATRIX@"
