name: Set up jaxbake
description: Installs jaxbake, and as asked makes room for an image and logs in to the registry.

inputs:
  make-room:
    description: Whether to remove a hosted runner's unused toolchains. A build needs the space.
    default: "false"
  repository:
    description: The repository to log in to, if any. Later steps have it as $REPOSITORY.
    default: ""
  push:
    description: Whether the job writes to that repository.
    default: "false"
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

    # uv takes a Python that fits, or downloads one that runs on any Linux, and needs no sudo.
    - uses: astral-sh/setup-uv@v7
      with:
        version: ">=0.13,<0.14"
        enable-cache: false

    - shell: bash
      env:
        # A hashed wheel or a commit, and never a bare name: on an index, that could be anyone's.
        # `jaxbake init --update-ci` moves it to the jaxbake that you run.
        REQUIREMENT: "."
      # The project's own settings for uv are not meant for jaxbake.
      run: |
        uv venv --no-config --no-project --python ">=3.11,<3.13" "$RUNNER_TEMP/jaxbake"
        uv pip install --no-config --python "$RUNNER_TEMP/jaxbake" -r - <<<"$REQUIREMENT"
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

    - if: inputs.repository != ''
      uses: ./.github/actions/jaxbake-login
      with:
        registry: ${{ steps.names.outputs.registry }}
        push: ${{ inputs.push }}
        user: ${{ inputs.user }}
        password: ${{ inputs.password }}
