"""Questions to a ptxas."""

from __future__ import annotations

import re
import subprocess
import tempfile
from pathlib import Path

from verify.fatbin import sm_number


def architecture(capability: str) -> str:
    """From Hopper on, XLA and Triton ask for the instructions that only this very GPU has."""
    sm = sm_number(capability)
    return f"sm_{sm}a" if sm >= 90 else f"sm_{sm}"


def version(ptxas: Path) -> str | None:
    try:
        run = subprocess.run([ptxas, "--version"], capture_output=True, text=True, check=False)
    except OSError:
        return None
    match = re.search(r"\bV(\d+\.\d+\.\d+)", run.stdout)
    return match[1] if match else None


def refusal(ptxas: Path, target: str) -> str | None:
    """What it says against assembling an empty kernel for an architecture such as sm_90a."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "empty.ptx")
        source.write_text(
            ".version 6.0\n.target sm_30\n.address_size 64\n.entry empty() { ret; }\n"
        )
        command = [str(ptxas), f"-arch={target}", str(source), "-o", f"{folder}/empty.cubin"]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
    return " ".join(run.stderr.split()) or f"exit {run.returncode}" if run.returncode else None
