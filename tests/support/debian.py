"""Packages from the machine's own apt mirror, unpacked into the cache and never installed."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from jaxbake.cache.leases import exclusive
from jaxbake.places import cache_dir
from support.needs import unavailable

_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
_SETTINGS = """
Dir::State "{folder}"; Dir::State::status "{folder}/status"; Dir::State::Lists "{folder}/lists";
Dir::Cache "{folder}"; Dir::Cache::Archives "{folder}/debs";
APT::Install-Recommends "false"; APT::Sandbox::User "root"; Debug::NoLocking "true";
Acquire::Languages "none"; Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "false";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""
_OTHER_SOURCES = 'Dir::Etc::SourceList "{folder}/sources.list"; Dir::Etc::SourceParts "-";'


def unpacked(*names, suite=None, with_dependencies=False):
    """The folder with these packages' files, such as usr/bin.

    `suite` is a release of Debian other than the machine's. Ubuntu has no such mirror, and takes
    the packages from its own release.
    """
    root = cache_dir() / "test-programs" / "+".join([suite or "apt", *names])
    with exclusive(f"test-{root.name}"):
        if not (root / ".installed").exists():
            shutil.rmtree(root, ignore_errors=True)
            root.mkdir(parents=True)
            with tempfile.TemporaryDirectory() as folder:
                for deb in _download(Path(folder), names, suite, with_dependencies):
                    _run("dpkg-deb", "--extract", deb, root)
            (root / ".installed").touch()
    return root


def _download(folder, names, suite, with_dependencies):
    for made in ("lists/partial", "debs/partial"):
        (folder / made).mkdir(parents=True)
    (folder / "status").touch()
    (folder / "apt.conf").write_text(_SETTINGS.format(folder=folder))
    apt = ["apt-get", "--config-file", folder / "apt.conf", "-qq"]
    updated = _run(*apt, "update", check=False)  # may fail on a third party's source
    mirrors = _run(*apt, "indextargets", "--format", "$(REPO_URI)", "Label: Debian").stdout.split()
    if suite and mirrors:
        source = f"deb [signed-by={_KEYRING}] {mirrors[0]} {suite} main\n"
        (folder / "sources.list").write_text(source)
        (folder / "apt.conf").write_text((_SETTINGS + _OTHER_SOURCES).format(folder=folder))
        updated = _run(*apt, "update")
    fetch = ["install", "--download-only"] if with_dependencies else ["download"]
    _run(*apt, *fetch, *names, cwd=folder / "debs", earlier=updated.stderr)
    return sorted((folder / "debs").glob("*.deb"))


def _run(*command, check=True, cwd=None, earlier=""):
    if not shutil.which(command[0]):
        unavailable(f"{command[0]} is missing: this test needs Debian or Ubuntu")
    ended = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if check and ended.returncode:
        unavailable(f"{command[0]} failed:\n{earlier}{ended.stderr}")
    return ended
