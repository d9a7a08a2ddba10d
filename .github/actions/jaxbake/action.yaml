name: Set up jaxbake
description: Installs jaxbake, and as asked makes room for an image and logs in to the registry.

inputs:
  make-room:
    description: Whether to remove a hosted runner's unused toolchains. A build needs the space.
    default: "false"
  repository:
    description: The repository to log in to, if any. Later steps have it as $REPOSITORY.
    default: ""
  user:
    description: For a registry other than GitHub's.
    default: ""
  password:
    description: For a registry other than GitHub's.
    default: ""

runs:
  using: composite
  steps:
    - if: inputs.make-room == 'true' && runner.environment == 'github-hosted'
      shell: bash
      run: |
        sudo rm -rf /usr/share/dotnet /usr/share/swift /usr/local/lib/android /usr/local/.ghcup \
          /opt/hostedtoolcache/CodeQL
        docker image prune --all --force
        sudo install -d -o "$USER" /mnt/jaxbake
        echo JAXBAKE_CACHE=/mnt/jaxbake >>"$GITHUB_ENV"

    - uses: actions/setup-python@v5
      with:
        python-version: "3.12"

    - shell: bash
      env:
        # Any pip requirement: a version, a wheel's URL or a git URL.
        REQUIREMENT: "."
      run: |
        python -m venv "$RUNNER_TEMP/jaxbake"
        "$RUNNER_TEMP/jaxbake/bin/pip" install --quiet "$REQUIREMENT"
        echo "$RUNNER_TEMP/jaxbake/bin" >>"$GITHUB_PATH"
        echo JAXBAKE_GITHUB=1 >>"$GITHUB_ENV"

    # An owner's name may have capitals, and a repository's may not.
    - if: inputs.repository != ''
      id: names
      shell: bash
      env:
        GIVEN: ${{ inputs.repository }}
      run: |
        repository="${GIVEN,,}"
        echo "REPOSITORY=$repository" >>"$GITHUB_ENV"
        echo "registry=${repository%%/*}" >>"$GITHUB_OUTPUT"

    # The job's own token goes to GitHub's registry and to no other.
    - if: steps.names.outputs.registry == 'ghcr.io'
      uses: docker/login-action@v3
      with:
        registry: ghcr.io
        username: ${{ github.actor }}
        password: ${{ github.token }}

    - if: steps.names.outputs.registry != 'ghcr.io' && inputs.password != ''
      uses: docker/login-action@v3
      with:
        registry: ${{ steps.names.outputs.registry }}
        username: ${{ inputs.user }}
        password: ${{ inputs.password }}
