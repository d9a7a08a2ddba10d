"""Containers as the options of Apptainer or Singularity. Each runs a folder, so none needs FUSE."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from jaxbake.cache.leases import scratch_dir
from jaxbake.cache.memo import Once
from jaxbake.errors import OutsideTrouble
from jaxbake.progress import Progress
from jaxbake.runtime.errors import runtime_trouble
from jaxbake.runtime.local.launcher import Bind, Container, Invocation, Root
from jaxbake.runtime.local.rootless.driver import Driver, find_driver, is_known_to_loader
from jaxbake.runtime.local.tree import Tree
from jaxbake.runtime.model import GPU_ENVIRONMENT, NOT_STARTED, GpuAccess, Outcome
from jaxbake.runtime.names import RuntimeName

_ENV = "/usr/bin/env"
_DRIVER_FOLDER = "/.singularity.d/libs"
_FOR_THE_PROGRAM = ("PATH", "HOME", "USER", "LD_LIBRARY_PATH")  # a site's module may need these
_ADDED = (  # to every container's variables
    *("LANG", "PROMPT_COMMAND", "PS1", "PWD", "LD_LIBRARY_PATH", "USER_PATH"),
    *(
        f"{prefix}_{name}"
        for prefix in ("APPTAINER", "SINGULARITY")
        for name in ("APPNAME", "BIND", "COMMAND", "CONTAINER", "ENVIRONMENT", "NAME", "NO_EVAL")
    ),
)
# The names that its start-up script rewrites, refuses or cannot spell.
_MISHANDLED = re.compile(
    rf"{'|'.join(_ADDED)}|HOME|(\w*PEND_\w*)?PATH|E?UID|GID|IFS|OPTIND|(APPTAINER|SING)\w*|\d.*|.*\W.*",
    re.ASCII | re.DOTALL,
)
_NAME_FILES = ("/etc/passwd", "/etc/group", "/etc/resolv.conf")  # it fills these from the host's
_OWN_FAILURE = re.compile(r"(\x1b\[\d+m)?(FATAL|ERROR) *:")


@dataclass(frozen=True)
class _Mode:
    user_namespace: bool  # else it must be installed setuid
    any_user: bool  # else a container runs as the caller, who owns all its files
    own_network: bool


# The best first.
_MODES = [
    _Mode(*users, network)
    for users, network in product([(True, True), (True, False), (False, False)], (True, False))
]


class Apptainer:
    name = RuntimeName.APPTAINER.value

    def __init__(self, progress: Progress) -> None:
        if not (program := shutil.which("apptainer") or shutil.which("singularity")):
            raise OutsideTrouble(
                "Neither `apptainer` nor `singularity` is on PATH.",
                "Load its module (`module load apptainer`), or install it.",
            )
        self._program = str(Path(program).absolute())
        self._variables = {it: os.environ[it] for it in _FOR_THE_PROGRAM if it in os.environ}
        self._trials: Once[bool] = Once()
        self._mode = self._first_working_mode()
        if not self._mode.own_network:
            progress.warn("Apptainer cannot cut jobs off from the network here.")

    def mounts(self, root: Root) -> bool:
        return self._mode.user_namespace and self._trials.get(root.lower, lambda: _stacks(root))

    def invocation(self, container: Container) -> Invocation:
        return self._invocation(container, self._mode)

    def interpret(self, outcome: Outcome, doing: str) -> Outcome:
        if outcome.stdout:
            return outcome
        if outcome.status == 126 and outcome.stderr.startswith(("env: ", f"{_ENV}: ")):
            return Outcome(NOT_STARTED, "", outcome.stderr)
        if outcome.status in (1, 255) and _OWN_FAILURE.match(outcome.stderr):
            raise runtime_trouble(doing, outcome.stderr)
        return outcome

    def find_gpu(self) -> GpuAccess | None:
        if (driver := find_driver()) and not is_known_to_loader():
            raise OutsideTrouble(
                "Apptainer's --nv cannot find the GPU's driver: `ldconfig -p` lacks libcuda.so.1.",
                "Use --runtime rootless, or pass --no-gpu to run only the checks that need none.",
            )
        return GpuAccess("--nv", {"driver": driver}) if driver else None

    def _invocation(self, container: Container, mode: _Mode) -> Invocation:
        environment = _environment(container)
        # Other users can read arguments, so what may hold a token goes in by the environment.
        late = {name for name, it in environment.items() if not it or _MISHANDLED.fullmatch(name)}
        passed = {f"SINGULARITYENV_{name}": environment[name] for name in environment.keys() - late}
        settings = [f"{name}={environment[name]}" for name in sorted(late)]
        own = dict.fromkeys(("APPTAINER_CONFIGDIR", "SINGULARITY_CONFIGDIR"), container.scratch)
        stacking, folder = _stacking(container.root, container.scratch)
        arguments = [
            *(*stacking, self._program, "--silent", "exec", *_options(container, mode), folder),
            *(_ENV, *(f"-u{name}" for name in _ADDED), "--", *settings, *container.command),
        ]
        variables = self._variables | own | passed | (GPU_ENVIRONMENT if container.gpu else {})
        return Invocation(list(map(str, arguments)), {n: str(it) for n, it in variables.items()})

    def _first_working_mode(self) -> _Mode:
        refusals = []
        for mode in _MODES:
            with scratch_dir() as scratch:
                trial = self._invocation(_of_the_hosts_files(scratch), mode)
                if not (said := _refusal(trial)):
                    return mode
                refusals.append(said)
        raise OutsideTrouble(
            f"{self._program} cannot start a container here: {refusals[0]}",
            "It needs user namespaces or a setuid installation, `allow container dir` and `user "
            "bind control` in its configuration, and to be Apptainer 1.1, SingularityCE 3.11 or "
            "later. Or choose another --runtime.",
        )


def _options(container: Container, mode: _Mode) -> Iterator[str]:
    yield from ("--contain", "--cleanenv", "--pid", "--no-eval", "--no-rocm")
    yield from ("--no-mount=home,cwd,tmp,hostfs,bind-paths", f"--pwd={container.workdir}")
    yield "--nv" if container.gpu else "--no-nv"  # a site may turn it on for all
    if mode.user_namespace:
        yield "--userns"
    if mode.any_user:
        yield f"--security=uid:{container.uid},gid:{container.gid}"
    if not container.read_only:
        yield "--writable"
    if mode.any_user and not (container.uid or container.read_only):
        yield from ("--keep-privs", "--drop-caps=CAP_SYS_ADMIN")
    else:
        yield "--no-privs"
    if mode.own_network and not container.network:
        yield from ("--net", "--network=none")
    if not container.attached:
        yield "--ipc"
    for bind in _binds(container):
        fields = ["type=bind", f"source={bind.source}", f"destination={bind.target}"]
        quoted = ('"' + field.replace('"', '""') + '"' for field in fields)
        yield f"--mount={','.join(quoted)}{'' if bind.writable else ',ro'}"


def _binds(container: Container) -> Iterator[Bind]:
    tree = Tree(container.root)
    if container.attached:
        yield Bind(Path("/dev/shm"), "/dev/shm", writable=True)
    else:
        # It leaves the users alone where root may write to them.
        is_roots = not (container.uid or container.read_only)
        taken = {bind.target for bind in container.binds}
        for path in _NAME_FILES[2 * is_roots :]:
            if (own := tree.find(path)) and (target := str(tree.resolve(path))) not in taken:
                yield Bind(own, target)
    if container.gpu and not container.read_only:  # it makes no mount point in a writable root
        tree.make_folder(_DRIVER_FOLDER)
    yield from container.binds


def _environment(container: Container) -> Mapping[str, str]:
    if not container.gpu:
        return container.environment
    driver: Driver = container.gpu.options["driver"]
    return driver.environment_for(container.environment, _DRIVER_FOLDER)


def _stacking(root: Root, scratch: Path) -> tuple[list[str | Path], Path]:
    """What comes before the program, and the folder that it is to run."""
    if not root.lower:
        return [], root.folder
    folder = scratch / "overlay"
    for name in ("work", "merged"):
        (folder / name).mkdir(parents=True)
    (folder / "upper").symlink_to(root.folder)
    for number, layer in enumerate(root.lower):
        (folder / str(number)).symlink_to(layer)
    script = Path(__file__).with_name("stacking.py")
    return [sys.executable, "-I", "-S", script, folder], folder / "merged"


def _stacks(root: Root) -> bool:
    with scratch_dir() as scratch:
        (upper := scratch / "upper").mkdir()
        try:  # without these an overlay mounts, and fails when a folder is made anew
            os.setxattr(upper, "user.jaxbake", b"")
        except OSError:
            return False
        command, _ = _stacking(Root(upper, root.lower), scratch)
        return not _refusal(Invocation(list(map(str, command)), os.environ))


def _of_the_hosts_files(scratch: Path) -> Container:
    (root := scratch / "root").mkdir()
    folders = [it for it in map(Path, ("/usr", "/bin", "/lib", "/lib64")) if it.exists()]
    for folder in (*folders, "/proc", "/sys", "/dev", "/etc"):
        Tree(Root(root)).make_folder(str(folder))
    return Container(
        root=Root(root),
        command=[_ENV],
        environment={},
        uid=12345,
        gid=12345,
        workdir="/",
        scratch=scratch,
        read_only=True,
        binds=[Bind(folder, str(folder)) for folder in folders],
    )


def _refusal(trial: Invocation) -> str | None:
    try:
        ended = subprocess.run(
            trial.arguments,
            env=trial.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=120,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return getattr(error, "strerror", "it does not answer")
    said = re.sub(r"\x1b\[\d+m", "", ended.stderr.decode(errors="replace")).strip()
    return (said.partition("\n")[0] or f"status {ended.returncode}") if ended.returncode else None
