"""Writes this repository's .github/ from the templates that `jaxbake init` gives to others."""

from pathlib import Path

from jaxbake.files import write_atomically
from jaxbake.render.workflows import workflow_files

if __name__ == "__main__":
    for name, text in workflow_files("matrix.yaml", ".").items():
        write_atomically(Path(__file__).parents[1] / name, text.encode())
