"""Install the locked wheels by hash, and gather all that ships under /build/root."""

import json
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
DEVEL = Path("/opt/devel")
C_COMPILER = Path("/opt/cc")
CONDA = Path("/opt/conda")
JAXBAKE = Path("/opt/jaxbake")
LOCK = json.loads((CELL / "lock.json").read_bytes())
LIBRARY = "lib/python{}.{}".format(*sys.version_info)

bytecode = run_path(str(BUILD / "fetch/bytecode.py"))["bytecode"]
locked = run_path(str(BUILD / "fetch/locked_pip.py"))


def run(*command: object) -> None:
    """A command that fails has said why. Its status is passed on: build_sources.py's tell how."""
    if status := subprocess.run([str(word) for word in command], check=False).returncode:
        sys.exit(max(status, 1))  # a signal gives a negative one


def install(prefix: Path, *what: object) -> None:
    command = locked["pip"](prefix / "bin/python", "install")
    run(*command, "--only-binary=:all:", "--ignore-installed", "--no-compile", *what)


def install_locked(prefix: Path, requirements: str, environment: str) -> None:
    sources = locked["sources_of"](LOCK[environment]["wheels"])
    install(prefix, "--require-hashes", "--requirement", CELL / requirements, *sources)
    script = BUILD / "fetch/overrides.py"
    run(prefix / "bin/python", "-I", "-B", script, CELL / "lock.json", environment)


def install_from_source() -> None:
    run(sys.executable, "-I", "-B", BUILD / "fetch/build_sources.py")
    for prefix, built in ((PYTHON, BUILD / "built/main"), (TORCH, BUILD / "built/torch")):
        # By name, since pip would record the path of a file.
        if names := [wheel.name.partition("-")[0] for wheel in built.iterdir()]:
            install(prefix, "--pre", *locked["only_in"](built), *names)


def add_command(name: str) -> None:
    shutil.copyfile(BUILD / "fetch" / f"{name}.sh", PYTHON / "bin" / name)
    (PYTHON / "bin" / name).chmod(0o755)


def add_startup(prefix: Path) -> None:
    """No package owns these files, so pip leaves them alone."""
    site = prefix / LIBRARY / "site-packages"
    (site / "_jaxbake").mkdir(exist_ok=True)
    for file in (BUILD / "fetch/startup").glob("*.py"):
        shutil.copyfile(file, site / "_jaxbake" / file.name)
    (site / "jaxbake.pth").write_text("import _jaxbake\n")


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
    install_locked(PYTHON, "requirements.txt", "main")
    run(sys.executable, "-I", "-B", BUILD / "fetch/nvrtc.py")
    add_command("jaxbake-verify")
    if (CELL / "requirements-torch.txt").exists():
        prefixes.append(TORCH)
        run(sys.executable, "-I", "-m", "venv", "--without-pip", TORCH)
        install_locked(TORCH, "requirements-torch.txt", "torch")
        add_command("python-torch")
    compilers = [DEVEL] if LOCK.get("devel", {}).get("packages") else []
    if compilers:
        run(sys.executable, "-I", "-B", BUILD / "fetch/devel.py")
    if LOCK.get("c_compiler"):
        compilers.append(C_COMPILER)
        run(sys.executable, "-I", "-B", BUILD / "fetch/c_compiler.py")
    conda = [CONDA] if LOCK.get("conda", {}).get("packages") else []
    if conda:
        run(sys.executable, "-I", "-B", BUILD / "fetch/conda_prefix.py")
    run(sys.executable, "-I", "-B", BUILD / "fetch/cuda_compat.py")
    if any((LOCK[name] or {}).get("from_source") for name in ("main", "torch")):
        install_from_source()
    for prefix in prefixes:
        add_startup(prefix)
    for file in [CELL / "lock.json", *CELL.glob("constraints*.txt")]:
        shutil.copyfile(file, JAXBAKE / file.name)
    compile_bytecode(*(prefix / LIBRARY for prefix in [*prefixes, *conda]), JAXBAKE)
    # Files from the build context come with the modes of whoever checked them out.
    run("chmod", "-R", "u=rwX,go=rX", JAXBAKE)

    shutil.rmtree(HANDED_OVER, ignore_errors=True)
    (BUILD / "root/opt").mkdir(parents=True, exist_ok=True)
    for folder in [*prefixes, *compilers, *conda, JAXBAKE]:
        shutil.move(str(folder), BUILD / "root/opt" / folder.name)


if __name__ == "__main__":
    main()
