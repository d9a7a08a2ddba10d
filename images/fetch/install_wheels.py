"""Install the locked wheels by hash, and gather all that ships under /build/root."""

import ensurepip
import os
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib.util import cache_from_source
from pathlib import Path
from runpy import run_path

BUILD = Path("/build")
CELL = BUILD / "cell"
HANDED_OVER = CELL / "downloads"
PYTHON = Path("/opt/python")
TORCH = Path("/opt/torch")
JAXBAKE = Path("/opt/jaxbake")
LIBRARY = "lib/python{}.{}".format(*sys.version_info)

bytecode = run_path(str(BUILD / "fetch/bytecode.py"))["bytecode"]


def run(*command: object) -> None:
    if subprocess.run([str(word) for word in command], check=False).returncode:
        sys.exit(1)  # the command has said why


def install(prefix: Path, requirements: Path) -> None:
    # pip runs from the wheel that Python carries, so that the image holds only the locked one.
    pip = max(Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl"))
    offline = ["--isolated", "--no-index", f"--find-links={HANDED_OVER}"]
    run(
        *(prefix / "bin/python", "-I", "-B", pip / "pip", "install", "--requirement", requirements),
        *("--require-hashes", "--no-deps", "--only-binary=:all:", "--ignore-installed"),
        *("--no-cache-dir", "--no-compile", "--disable-pip-version-check", "--progress-bar=off"),
        *(offline if HANDED_OVER.is_dir() else []),
    )


def add_command(name: str) -> None:
    shutil.copyfile(BUILD / "fetch" / f"{name}.sh", PYTHON / "bin" / name)
    (PYTHON / "bin" / name).chmod(0o755)


def compile_bytecode(*folders: Path) -> None:
    """A read-only root cannot keep bytecode, so it is made now. What a wheel brings stays."""
    for made_meanwhile in list(PYTHON.rglob("__pycache__")):
        if "site-packages" not in made_meanwhile.parts:
            shutil.rmtree(made_meanwhile)
    found = [path for folder in folders for path in folder.rglob("*.py")]
    sources = [path for path in found if path.is_file() and not path.is_symlink()]
    with ProcessPoolExecutor() as pool:
        list(pool.map(compile_file, sources, chunksize=32))


def compile_file(source: Path) -> None:
    target = Path(cache_from_source(str(source), optimization=""))
    if not target.exists() and (compiled := bytecode(str(source), source.read_bytes())):
        target.parent.mkdir(exist_ok=True)
        target.write_bytes(compiled)


def main() -> None:
    sys.dont_write_bytecode = True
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
    compile_bytecode(*(prefix / LIBRARY for prefix in prefixes), JAXBAKE)
    # Files from the build context come with the modes of whoever checked them out.
    run("chmod", "-R", "u=rwX,go=rX", JAXBAKE)

    shutil.rmtree(HANDED_OVER, ignore_errors=True)
    (BUILD / "root/opt").mkdir(parents=True)
    for folder in [*prefixes, JAXBAKE]:
        shutil.move(str(folder), BUILD / "root/opt" / folder.name)


if __name__ == "__main__":
    main()
