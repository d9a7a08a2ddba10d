"""Install the locked wheels by hash, and gather all that ships under /build/root."""

import ensurepip
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

BUILD = Path("/build")
CELL = BUILD / "cell"
HANDED_OVER = CELL / "downloads"
PYTHON = Path("/opt/python")
TORCH = Path("/opt/torch")
JAXBAKE = Path("/opt/jaxbake")


def run(*command: object) -> None:
    if subprocess.run([str(word) for word in command], check=False).returncode:
        sys.exit(1)  # the command has said why


def install(prefix: Path, requirements: Path) -> None:
    # pip runs from the wheel that Python carries, so that the image holds only the locked one.
    pip = max(Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl"))
    offline = ["--isolated", "--no-index", f"--find-links={HANDED_OVER}"]
    run(
        *(prefix / "bin/python", "-I", pip / "pip", "install", "--requirement", requirements),
        *("--require-hashes", "--no-deps", "--only-binary=:all:", "--ignore-installed"),
        *("--no-cache-dir", "--no-compile", "--disable-pip-version-check", "--progress-bar=off"),
        *(offline if HANDED_OVER.is_dir() else []),
    )


def add_command(name: str) -> None:
    shutil.copyfile(BUILD / "fetch" / f"{name}.sh", PYTHON / "bin" / name)
    (PYTHON / "bin" / name).chmod(0o755)


def compile_bytecode(*folders: object) -> None:
    """A read-only root cannot keep bytecode. Some wheels hold files that are not meant to parse."""
    command = [sys.executable, "-I", "-W", "ignore", "-m", "compileall", "-qq", "-j0"]
    subprocess.run([*command, *map(str, folders)], check=False)


def main() -> None:
    os.environ.pop("PIP_CONSTRAINT", None)  # the base may be another jaxbake image
    prefixes = [PYTHON]
    install(PYTHON, CELL / "requirements.txt")
    add_command("jaxbake-verify")
    if (CELL / "requirements-torch.txt").exists():
        prefixes.append(TORCH)
        run(sys.executable, "-I", "-m", "venv", "--without-pip", TORCH)
        install(TORCH, CELL / "requirements-torch.txt")
        add_command("python-torch")
    for file in [CELL / "lock.json", *CELL.glob("constraints*.txt")]:
        shutil.copyfile(file, JAXBAKE / file.name)
    compile_bytecode(sysconfig.get_path("stdlib"), *prefixes[1:], JAXBAKE)
    # Files from the build context come with the modes of whoever checked them out.
    run("chmod", "-R", "u=rwX,go=rX", JAXBAKE)

    shutil.rmtree(HANDED_OVER, ignore_errors=True)
    (BUILD / "root/opt").mkdir(parents=True)
    for folder in [*prefixes, JAXBAKE]:
        shutil.move(str(folder), BUILD / "root/opt" / folder.name)


if __name__ == "__main__":
    main()
