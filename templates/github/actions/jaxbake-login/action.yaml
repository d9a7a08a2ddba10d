# This file is yours: jaxbake never writes it again. Any steps will do that leave a login in
# Docker's configuration. For steps that use OIDC, run `jaxbake init --update-ci --oidc`.
name: Log in to the registry
description: Runs in each job that reads or writes the registry.

inputs:
  registry:
    description: The registry's host.
    required: true
  push:
    description: Whether the job writes to the registry. Those on GPU runners do not.
    required: true
  user:
    description: The variable REGISTRY_USER.
    default: ""
  password:
    description: The secret REGISTRY_PASSWORD.
    default: ""

runs:
  using: composite
  steps:
    # The job's own token goes to GitHub's registry and to no other.
    - if: inputs.registry == 'ghcr.io'
      uses: docker/login-action@v3
      with:
        registry: ghcr.io
        username: ${{ github.actor }}
        password: ${{ github.token }}

    - if: inputs.registry != 'ghcr.io' && inputs.password != ''
      uses: docker/login-action@v3
      with:
        registry: ${{ inputs.registry }}
        username: ${{ inputs.user }}
        password: ${{ inputs.password }}
