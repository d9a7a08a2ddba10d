"""One commit of a git repository as a tar in the cache, fetched with the user's own git."""

import os
import re
import shutil
import subprocess
import tarfile
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from jaxbake.cache.leases import hold_cache, scratch_dir
from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.files import replacing
from jaxbake.leftovers import owned_children
from jaxbake.net.addresses import checked, without_login
from jaxbake.places import cache_dir
from jaxbake.redaction import redact

COMMIT = re.compile(r"[0-9a-f]{40}")
_SCHEMES = ("https", "http", "ssh", "git", "file")
_SUBDIRECTORY = re.compile(r"(\w[\w.+-]*(/\w[\w.+-]*)*)?", re.ASCII)
_SECONDS = 900
_UNATTENDED = {"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1", "LC_ALL": "C"}
# git sets these inside a hook, where they would aim our commands at the user's repository.
_OF_ANOTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")


@dataclass(frozen=True)
class GitSource:
    url: str
    revision: str  # a commit, or from a requirements file also a tag or a branch
    subdirectory: str = ""


def parse_git_source(address: str, where: str) -> GitSource:
    """pip's `git+URL@REVISION#subdirectory=D`, or uv's `URL?subdirectory=D#COMMIT`."""
    parts = urlsplit(checked(address.removeprefix("git+")))
    path, revision = parts.path, parts.fragment
    if address.startswith("git+"):
        path, revision = path.rsplit("@", 1) if "@" in path else (path, "HEAD")
    options = parse_qs(parts.query) | parse_qs(parts.fragment)
    subdirectory = options.get("subdirectory", [""])[0].removeprefix("./").strip("/")
    revision = unquote(revision)
    if not (
        parts.scheme in _SCHEMES
        and re.fullmatch(r"\w[\w./+-]*", revision)
        and _SUBDIRECTORY.fullmatch(subdirectory)
    ):
        raise BadInput(
            f"{where}: {address} is not a git pin that jaxbake can read.",
            "Write it like `name @ git+https://host/repository@COMMIT`.",
        )
    return GitSource(f"{parts.scheme}://{parts.netloc}{path}", revision, subdirectory)


def archive_of(repository: GitSource) -> tuple[str, Path]:
    """The commit, and its files with those of its submodules, under one top folder."""
    hold_cache()
    stored = cache_dir() / "metadata" / "git-v1"
    if COMMIT.fullmatch(repository.revision) and (stored / repository.revision).is_file():
        return repository.revision, stored / repository.revision
    with scratch_dir() as folder:
        commit = _check_out(repository, folder)
        with replacing(stored / commit) as part, tarfile.open(part, "w") as archive:
            archive.add(folder, "source", filter=_tracked)
    return commit, stored / commit


def last_commit_day(folder: Path) -> str:
    """The day, in UTC, of the last commit to a checkout's folder. LookupError says why not."""
    if shutil.which("git") is None:
        raise LookupError("git is not installed")
    # The folder may be a part of a repository, or only lie in one.
    part = [] if (folder / ".git").exists() else ["."]
    asked = ("rev-list", "-1", "--timestamp", "HEAD", "--", *part)
    result = _git(GitSource(str(folder), "HEAD"), folder, *asked)
    if result.stdout.strip():
        return datetime.fromtimestamp(int(result.stdout.split()[0]), UTC).date().isoformat()
    if "dubious ownership" in result.stderr:
        raise LookupError("git does not read another user's checkout")
    is_checkout = "not a git repository" not in result.stderr
    raise LookupError("git has no commit of it" if is_checkout else "it is no git checkout")


def _check_out(repository: GitSource, folder: Path) -> str:
    git = partial(_git, repository, folder)

    def require(*arguments: str) -> None:
        if (result := git(*arguments)).returncode:
            raise _trouble(repository, " ".join(redact(result.stderr).split())[-300:])

    require("init", "--quiet")
    require("remote", "add", "origin", _stored_address(repository.url))
    wanted = "FETCH_HEAD"
    if git("fetch", "--quiet", "--depth=1", "origin", repository.revision).returncode:
        require("fetch", "--quiet", "--tags", "origin")  # not every server gives a lone commit
        wanted = repository.revision
    commit = git("rev-parse", "--quiet", "--verify", f"{wanted}^{{commit}}").stdout.strip()
    if not commit or (COMMIT.fullmatch(repository.revision) and commit != repository.revision):
        raise BadInput(
            f"{repository.url} has no commit {repository.revision}.",
            "Mend that pin in the project's file.",
        )
    require("-c", "core.autocrlf=false", "checkout", "--quiet", "--detach", commit)
    require("submodule", "--quiet", "update", "--init", "--recursive")
    return commit


def _git(repository: GitSource, folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    variables = {k: v for k, v in os.environ.items() if k not in _OF_ANOTHER_REPOSITORY}
    try:
        with owned_children() as marks:
            return subprocess.run(
                ["git", *_login_options(repository.url), *arguments],
                cwd=folder,
                env=variables | _UNATTENDED | marks,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_SECONDS,
                check=False,
            )
    except FileNotFoundError:
        raise _trouble(repository, "git is not installed") from None
    except subprocess.TimeoutExpired:
        raise _trouble(repository, f"no end after {_SECONDS} s") from None


def _stored_address(url: str) -> str:
    """git writes its remote's address to a file, which a killed run would leave behind."""
    return without_login(url) if url.startswith("http") else url


def _login_options(url: str) -> list[str]:
    if _stored_address(url) == url:
        return []
    parts = urlsplit(url)
    server = f"{parts.scheme}://{parts.netloc}/".replace("=", "%3D")
    return ["-c", f"url.{server}.insteadOf={without_login(server)}"]


def _trouble(repository: GitSource, reason: str) -> OutsideTrouble:
    return OutsideTrouble(
        f"Cannot fetch {repository.url} ({reason.rstrip('.')}).",
        "Check that `git clone` works for it here. git's `url.MIRROR.insteadOf` names a mirror.",
    )


def _tracked(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mode = 0o755 if member.isdir() or member.mode & 0o100 else 0o644
    return None if Path(member.name).name == ".git" else member
