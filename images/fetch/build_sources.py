"""Build the wheel of each locked source against the installed stack, into /build/built.

Both engines run this, in a stage that does not ship. Builds run as `nobody` where there is one,
and so leave the stack as it is. The exit status tells jaxbake which kind of failure it was.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from runpy import run_path
from typing import Any, Callable, NoReturn

CELL = Path("/build/cell")
BUILT = Path("/build/built")
WORK = Path("/build/work")
PREFIXES = {"main": Path("/opt/python"), "torch": Path("/opt/torch")}
PACKAGES = "lib/python{}.{}/site-packages".format(*sys.version_info)
NOBODY = 65534
# Exit statuses. Any other failure gives 1.
TOOL_MISSING, BUILD_FAILED = 71, 72

locked = run_path(str(Path(__file__).with_name("locked_pip.py")))
HANDED_OVER: Path = locked["HANDED_OVER"]


def fail(failure: str, status: int) -> NoReturn:
    print(failure, file=sys.stderr)
    sys.exit(status)


def run(
    command: list[Any],
    failure: str,
    env: dict[str, str] | None = None,
    before: Callable[[], None] | None = None,
    status: int = 1,
) -> None:
    words = [str(word) for word in command]
    if subprocess.run(words, env=env, preexec_fn=before, check=False).returncode:
        fail(failure, status)


def image_variables() -> dict[str, str]:
    variables: dict[str, str] = json.loads((CELL / "variables.json").read_bytes())
    del variables["PIP_CONSTRAINT"]
    own = ":".join(each for each in ("/opt/python/bin", "/opt/conda/bin") if Path(each).is_dir())
    return {**variables, "PATH": f"{own}:{os.environ['PATH']}", "JAX_PLATFORMS": "cpu"}


def provide(programs: list[str], package: str) -> None:
    if all(shutil.which(program, path=image_variables()["PATH"]) for program in programs):
        return
    failure = f"A source needs {programs[0]}, which the base lacks and apt could not install."
    if not shutil.which("apt-get"):
        fail(failure, TOOL_MISSING)
    # A source that does not answer fails `update`, though the distribution's own may be fine.
    subprocess.run(["apt-get", "update", "-qq", "-o", "Acquire::Retries=1"], check=False)
    command = ["apt-get", "install", "-qq", "--yes", "--no-install-recommends", package]
    run(command, failure, {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}, status=TOOL_MISSING)


def listing(files: list[dict[str, Any]], name: str) -> list[str]:
    lines = [f"{f['name']}=={f['version']} --hash=sha256:{f['sha256']}\n" for f in files]
    (WORK / name).write_text("".join(lines))
    return ["--require-hashes", f"--requirement={WORK / name}", *locked["sources_of"](files)]


def build_environment(prefix: Path, source: dict[str, Any], earlier: list[Path]) -> Path:
    """A venv with the source's build requirements, which also sees the image's packages."""
    tools = WORK / "tools"
    failure = f"The build requirements of {source['name']} could not be installed."
    run([sys.executable, "-I", "-B", "-m", "venv", "--without-pip", tools], failure)
    install = [*locked["pip"](tools / "bin/python", "install"), "--quiet", "--no-compile"]
    if source["tools"]:
        run([*install, "--only-binary=:all:", *listing(source["tools"], "tools.txt")], failure)
    own = {tool["name"].replace("-", "_") for tool in source["tools"]}
    if others := [wheel for wheel in earlier if wheel.name.partition("-")[0].lower() not in own]:
        run([*install, "--no-index", *others], failure)
    behind = f"import site; site.addsitedir({str(prefix / PACKAGES)!r})\n"
    (tools / PACKAGES / "zz-image.pth").write_text(behind)
    return tools


def check_out(source: dict[str, Any]) -> Path:
    name, folder = source["name"], WORK / "source"
    failure = f"The commit of {name} could not be had."
    if HANDED_OVER.is_dir():
        run(["tar", "-xf", HANDED_OVER / f"{source['commit']}.tar", "-C", WORK], failure)
    else:
        given = dict(each.partition("=")[::2] for each in os.getenv("GIT_SOURCES", "").split())
        if name not in given:
            sys.exit(f"A lock holds no addresses: add --build-arg GIT_SOURCES={name}=URL.")
        provide(["git"], "git")
        git = ["git", "-C", folder]
        run(["git", "clone", "--quiet", "--no-checkout", "--", given[name], folder], failure)
        run([*git, "checkout", "--quiet", "--detach", source["commit"]], failure)
        run([*git, "submodule", "--quiet", "update", "--init", "--recursive"], failure)
        shutil.rmtree(folder / ".git")
    return folder / str(source["subdirectory"])


def has_nobody() -> bool:
    """A runtime with one UID has no other user."""
    try:
        os.chown(WORK, NOBODY, NOBODY)
    except OSError:
        return False
    return True


def become_nobody() -> None:
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)


def build(prefix: Path, source: dict[str, Any], results: Path) -> None:
    print(f"Building {source['name']} {source['version']}", flush=True)
    shutil.rmtree(WORK, ignore_errors=True)
    WORK.mkdir()
    tools = build_environment(prefix, source, sorted(results.iterdir()))
    # Only pip's own download needs the stage's mirrors and proxies.
    env = {**({} if HANDED_OVER.is_dir() else os.environ), **image_variables()}
    env.update(HOME=str(WORK), TMPDIR=str(WORK), LANG="C.UTF-8", PYTHONHASHSEED="0")
    env.update(PATH=f"{tools}/bin:{prefix}/bin:{env['PATH']}", SOURCE_DATE_EPOCH="315532800")
    if source["commit"]:
        what = ["--no-index", check_out(source)]
        env["SETUPTOOLS_SCM_PRETEND_VERSION"] = source["version"]  # there is no history to ask
    else:
        what = ["--no-binary=:all:", *listing([source["archive"]], "source.txt")]
    if as_nobody := has_nobody():
        run(["chown", "-hR", f"{NOBODY}:{NOBODY}", WORK], f"{WORK} could not be given to nobody.")
    failure = f"{source['name']} {source['version']} did not build from its source."
    command = [*locked["pip"](tools / "bin/python", "wheel"), f"--wheel-dir={WORK / 'made'}"]
    command += ["--use-pep517", "--no-build-isolation"]
    run([*command, *what], failure, env, become_nobody if as_nobody else None, BUILD_FAILED)
    [wheel] = (WORK / "made").iterdir()
    shutil.copyfile(wheel, results / wheel.name)


def main() -> None:
    os.umask(0o022)
    os.chdir("/")
    os.environ.pop("PIP_CONSTRAINT", None)
    lock = json.loads((CELL / "lock.json").read_bytes())
    wanted = {name: (lock[name] or {}).get("from_source", []) for name in PREFIXES}
    if any(source["compiles"] for sources in wanted.values() for source in sources):
        provide(["gcc", "g++"], "build-essential")
    for name, sources in wanted.items():
        (BUILT / name).mkdir(parents=True)
        # An old jax is a source too, and the others may import it.
        for source in sorted(sources, key=lambda source: source["name"] != "jax"):
            build(PREFIXES[name], source, BUILT / name)


if __name__ == "__main__":
    main()
