"""A small made-up index and conda channel with the names, versions and pins of the real ones."""

import hashlib
import json
import os
from datetime import UTC, datetime
from pathlib import Path

from jaxbake import compat
from jaxbake.compat.versions import minor_of, numbers
from support.entries import cell_from_entry

JAXES = ("0.4.13", "0.4.23", "0.4.25", "0.4.26", "0.4.28", "0.4.35", "0.5.3", "0.6.1", "0.6.2")
JAXES += ("0.7.0", "0.8.0", "0.12.1")
TORCHES = ("2.1.2", "2.3.1", "2.4.1", "2.8.0", "2.11.0")
CUDAS = ("11.8", "12.1", "12.3", "12.8", "12.9", "13.0")
PYTHONS = ("3.8.20", "3.10.9", "3.12.1", "3.12.2", "3.13.1")

_CUDNNS = ("8.5", "8.7", "8.9", "9.1", "9.8", "9.10", "9.11", "9.12", "9.19")
_SETTINGS = ("PIP_", "UV_", "CONDA", "MAMBA", "NETRC", "XDG_CONFIG", "JAXBAKE_JAX", "JAXBAKE_TORCH")


def cell(cuda, folder=Path(), **keys):
    return cell_from_entry({"cuda": cuda, **keys}, folder)


def isolate(monkeypatch, home):
    """Hide this machine's own pip, uv, conda and proxy settings, and its cache."""
    for name in list(os.environ):
        if name.startswith(_SETTINGS) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    home.mkdir(exist_ok=True)
    monkeypatch.chdir(home)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("JAXBAKE_CACHE", str(home / "cache"))


def fill_index(index):
    for name, versions in {
        "pip": ["25.0"],
        "absl-py": ["2.3.1"],
        "setuptools": ["69.5.1", "80.0"],
        "wheel": ["0.45.1"],
        "packaging": ["25.0"],
        "ninja": ["1.13.0"],
        "numpy": ["1.26.4", "2.2.6"],
        "scipy": ["1.12.0", "1.15.0"],
    }.items():
        for version in versions:
            index.add(name, version)
    for cuda in CUDAS:
        _add_cuda(index, compat.cuda_release(cuda))
    for version in JAXES:
        add_jax(index, version)
    for version in TORCHES:
        _add_torch(index, version)


def add_jax(index, version):
    builds = compat.jax_builds(version)
    python = builds[0].python
    index.add("jax", version, ["numpy", "scipy"], python=f">={python.first}")
    for build in builds:
        _add_compiled(index, "jaxlib", build.pins["jaxlib"], ["numpy"], python)
        if build.plugin:
            major, extra = build.cuda_major, 'extra == "with-cuda"'
            needs = [f"{name}; {extra}" for name in build.nvidia_wheels]
            needs += [
                f"{compat.wheel_name(component, major)}{bound}; {extra}"
                for component, bound in build.declares.items()
            ]
            index.add(build.plugin, build.jaxlib, [f"{build.pjrt}=={build.jaxlib}", *needs])
            index.add(build.pjrt, build.jaxlib)


def make_channel(root, pythons=PYTHONS):
    """A conda-forge under `root`, with a free-threaded and a prerelease Python as traps."""
    rows = [
        _record("python", v, "h0_0_cpython", ["libzlib", "__glibc >=2.17", "pip"]) for v in pythons
    ]
    rows += [
        _record("python", "3.13.9", "h0_0_cp313t"),
        _record("python", "3.14.0rc1", "h0_0_cp314"),
        _record("libzlib", "1.3", "h0_0"),
        _record("libzlib", "1.4", "h0_0", ["__glibc >=2.38"]),
        _record("rdma-core", "65.0", "h0_0"),
        _record("pip", "25.0", "h0_0", ["setuptools"]),
        _record("setuptools", "80.0", "h0_0"),
        *_compilers(),
        *_applications(),
    ]
    for subdir, records in {"linux-64": dict(rows), "noarch": {}}.items():
        folder = root / "conda-forge" / subdir
        folder.mkdir(parents=True, exist_ok=True)
        content = {"info": {"subdir": subdir}, "packages": {}, "packages.conda": records}
        (folder / "repodata.json").write_text(json.dumps(content))
    return root.as_uri()


def _compilers():
    for cuda in ("12.1", "12.8"):
        yield _record("cuda-version", cuda, "h0_0")
        yield _record("cuda-nvcc-impl", f"{cuda}.1", "h0_0", [f"cuda-version {cuda}.*"])
    yield _record("cuda-cuobjdump", "12.8.1", "h0_0", ["cuda-version 12.8.*"])
    yield from (_record("gxx", version, "h0_0") for version in ("11.4.0", "16.2.0"))
    yield _record("gcc_impl_linux-64", "12.4.0", "h0_0")
    yield _record("sysroot_linux-64", "2.17", "h0_0")
    yield from (_record("sysroot_linux-64", "2.28", "h0_0"), _record("make", "4.4.1", "h0_0"))


def _applications():
    """Each is like a real package in what it needs."""
    py312 = "python >=3.12,<3.13.0a0"
    yield _record("icu", "73.2", "h0_0", day="2023-05-01")
    yield _record("icu", "75.1", "h0_0", day="2024-07-01")
    yield _record("libzlib", "1.2", "h0_0", day="2022-01-01")
    yield _record("ffmpeg", "6.1", "h0_0", ["libzlib <1.3.0a0"], "2024-01-31")
    yield _record("ffmpeg", "7.1", "h0_0", ["libzlib >=1.3"], "2024-10-01")
    yield _record("nodejs", "22.1", "h0_0", ["icu"], "2024-08-01")
    yield _record("xtb", "6.7", "h0_0", ["icu 73.*"], "2023-06-01")
    yield _record("wheel", "9.0", "h0_0")  # no Python package, though a wheel has its name
    for name, version in (("numpy", "2.1.0"), ("numpy", "1.26.0"), ("scipy", "1.12.0")):
        yield _record(name, version, "py312h0_0", [py312])
    for name in ("jax", "pytorch"):
        yield _record(name, "0.6.0", "py312h0_0", [py312])
    for name in ("libcufft", "libcurand", "libcufft-dev", "libnpp"):
        yield _record(name, "11.0.0.1", "h0_0", ["cuda-version 12.*"])
    yield _record("cuda-version", "13.0", "h0_0")
    for version, cuda, cufft in (("8.2", "12", "11"), ("8.4", "13", "12")):
        needs = [py312, "numpy", f"cuda-version {cuda}.*", f"libcufft {cufft}.*"]
        yield _record("openmm", version, "py312h0_0", needs)
    yield _record("numba", "0.59", "py312h0_0", [py312, "numpy >=1.22,<2.0a0"])
    yield _record("flax", "0.10", "pyh0_0", ["python", "jax >=0.4.27"])
    yield _record("old-flax", "0.7", "pyh0_0", ["python", "jax <0.6.0a0"])
    yield _record("skorch", "2.2", "pyh0_0", ["python", "pytorch"])
    yield _record("sampler", "1.0", "h0_0", ["libcurand", "libnpp"])
    yield _record("kernels", "1.0", "h0_0", ["libcufft-dev"])


def _record(name, version, build, depends=(), day=None):
    time = day and int(datetime.fromisoformat(f"{day}T12:00").replace(tzinfo=UTC).timestamp())
    file = f"{name}-{version}-{build}.conda"
    return file, {
        "name": name,
        "version": version,
        "build": build,
        "build_number": 0,
        "depends": list(depends),
        "subdir": "linux-64",
        "sha256": hashlib.sha256(file.encode()).hexdigest(),
        "size": 100,
        **({"timestamp": time * 1000} if time else {}),
    }


def _add_compiled(index, name, version, requires, python):
    for minor in sorted({minor_of(each) for each in PYTHONS if python.admits(each)}):
        tag = "cp" + minor.replace(".", "")
        index.add(name, version, requires, tag=f"{tag}-{tag}-manylinux2014_x86_64")


def _add_cuda(index, release):
    for patch in release.patches:
        for name, version in patch.pins.items():
            index.add(name, version)
    for component in ("cudnn", "nccl", "nvshmem"):
        for version in compat.component_versions(component, release.major):
            if component != "cudnn" or minor_of(version) in _CUDNNS:
                index.add(compat.wheel_name(component, release.major), version)
    if release.major == 12:
        index.add("nvidia-cuda-nvcc-cu12", "12.6.85")
        index.add("nvidia-nvjitlink-cu12", "12.6.85")
    if release.major == 13:
        index.add("nvidia-cuda-nvrtc", "13.1.80")


def _add_torch(index, version):
    vision = f"0.{numbers(version)[1] + 15}.0"
    for build in compat.torch_builds(version):
        pins = {}
        if build.cuda and minor_of(build.cuda) not in CUDAS:
            continue
        if build.cuda:
            patches = compat.cuda_release(build.cuda).patches
            patch = next((each for each in patches if each.version == build.cuda), patches[0])
            pins = {name: patch.components[name] for name in ("cudart", "cublas", "cusparse")}
            pins |= {"cudnn": build.cudnn, "nccl": build.nccl}
        needs = [
            f"{compat.wheel_name(name, build.cuda_major)}=={pin}.*"
            for name, pin in pins.items()
            if pin
        ]
        _add_compiled(index, "torch", build.pin, needs, build.python)
        local = "" if build.on_index else f"+{build.variant}"
        index.add("torchvision", vision + local, [f"torch=={build.pin}"])
