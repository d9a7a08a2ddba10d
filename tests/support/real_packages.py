"""Real wheels and conda-forge packages for tests, kept in the cache between runs."""

import asyncio
import subprocess
import sys

import rattler

from jaxbake.places import cache_dir

_PLATFORMS = ("manylinux1", "manylinux2014", "manylinux_2_17")


def real_wheel(requirement, python="3.12"):
    folder = cache_dir() / "test-wheels" / f"{requirement}-{python}"
    if not any(folder.glob("*.whl")):
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", requirement]
        target = [f"--python-version={python}", "--only-binary=:all:"]
        target += [f"--platform={platform}_x86_64" for platform in _PLATFORMS]
        subprocess.run([*command, *target, "--dest", folder], check=True)
    return next(folder.glob("*.whl"))


def conda_solve(*specs):
    virtual = rattler.VirtualPackage.detect()
    return asyncio.run(rattler.solve(["conda-forge"], specs, virtual_packages=virtual))


def conda_install(prefix, *specs, keep=lambda name: True):
    records = [record for record in conda_solve(*specs) if keep(record.name.normalized)]
    asyncio.run(rattler.install(records, prefix, show_progress=False))
    return prefix
