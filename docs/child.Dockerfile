# Adds a project's own code to a jaxbake image that already holds its dependencies.
#   docker build -f child.Dockerfile --build-arg BASE=jax:cuda12.3 -t my-project .
ARG BASE
FROM ${BASE}
COPY . /src
RUN pip install --no-cache-dir --no-deps /src
RUN jaxbake-verify
