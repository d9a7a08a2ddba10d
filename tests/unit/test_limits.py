"""Each reader, on files that would fill the memory or the stack, or take hours if it let them."""

import io
import json
import os
import re
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from jaxbake import limits
from jaxbake.errors import BadInput
from jaxbake.limits import join_limited, read_limited
from support.readers import MEMO, READERS, in_little_memory
from support.small_project import ROOT, default_lock

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory")

WHEEL, SDIST = "a-1-py3-none-any.whl", "a-1.tar.gz"
[RECORD] = [file for file in READERS if file.startswith("state/builds/")]
DEEP, GAP = "[" * 100_000, " " * 200_000
DOTTED = "a" + ".a" * 100_000 + " = 1"
UV_LOCK = 'version = 1\n[[package]]\nname = "a"\nversion = "1"\nsource = {virtual = "."}\n'
SCRIPT = "a0 = []\n" + "".join(f"a{n + 1} = a{n} + a{n}\n" for n in range(60)) + "setup(a=a60)"
MERGES = "a0: &a0 {k: v}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60)
)


def huge(path):
    with path.open("wb") as file:
        file.truncate(6_000_000_000)


def endless(path):
    path.symlink_to("/dev/zero")


def inflating_wheel(path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as wheel,
        wheel.open("a-1.dist-info/METADATA", "w") as member,
    ):
        member.write(bytes(limits.METADATA + 1))


def sdist_with(name, content):
    def write(path):
        with tarfile.open(path, "w:gz", compresslevel=1) as archive:
            for member, data in {"PKG-INFO": b"Version: 1.5\n", name: content()}.items():
                info = tarfile.TarInfo(f"a-1/{member}")
                info.size = len(data)
                archive.addfile(info, io.BytesIO(data))

    return write


def includes(count, times):
    def write(path):
        path.write_text("-r 0.txt")
        for number in range(count):
            path.with_name(f"{number}.txt").write_text(f"-r {number + 1}.txt\n" * times)
        path.with_name(f"{count}.txt").write_text("flax==1")

    return write


def including(write_included):
    def write(path):
        path.write_text("-r other.txt")
        write_included(path.with_name("other.txt"))

    return write


def doubling(count, marker=""):
    """Extras and groups, each of which names the next one twice."""
    extras, groups = "", ""
    for n in range(count):
        both = [f"app[a{n + 1}]" + marker.format(n=n, side=side) for side in "ab"]
        extras += f"a{n} = {json.dumps(both)}\n"
        groups += f"a{n} = [" + f'{{include-group = "a{n + 1}"}}, ' * 2 + "]\n"
    last = f'a{count} = ["flax"]\n'
    head = '[project]\nname = "app"\n[project.optional-dependencies]\n'
    return f"{head}{extras}{last}[dependency-groups]\n{groups}{last}"


def over(megabytes):
    return rf"refused: .* is over {megabytes} MB, the limit for such a file\.\n\w"


LIMITS = {
    **dict.fromkeys(["matrix.yaml", "pip.conf", "uv.toml", "pyproject.toml", ".condarc"], 1),
    **dict.fromkeys([".netrc", ".docker/config.json", "auth.json"], 1),
    **dict.fromkeys(["uv.lock", "pins.txt", "more.txt"], 20),
    **dict.fromkeys(["poetry.lock", "pixi.lock", "environment.yml", "app/pyproject.toml"], 20),
    **{"lock.json": 5, "paste.txt": 10, "catalog.json": 34, "out/index.json": 34},
    **dict.fromkeys(["report.log", "state/reports/1/gpu.json"], 16),
}
# Anything but a regular file is passed over there.
REGULAR = {".python-version": 1, "templates/Dockerfile.j2": 1, "images/.gitattributes": 1}
REGULAR |= {"links.html": 64, "setup.py": 1, "setup.cfg": 1}
WRONG_WHEELS = default_lock().model_dump(mode="json") | {"main": {"wheels": [{}] * 400_000}}
CASES = [
    *[(file, huge, over(size)) for file, size in (LIMITS | REGULAR).items()],
    *[(file, endless, over(size)) for file, size in LIMITS.items()],
    *[(file, including(huge), over(20)) for file in ("pins.txt", "more.txt")],
    *[(file, includes(60, 2), "^(?!refused).*flax") for file in ("pins.txt", "more.txt")],
    *[(file, includes(2000, 1), "limit of 200 requirements") for file in ("pins.txt", "more.txt")],
    ("images/fetch/install.sh", huge, "install.sh.*not the scripts"),
    ("images/old/Dockerfile", huge, r"^\(\[\], "),
    *[(RECORD, content, r"^\[\]$") for content in (huge, endless, DEEP)],
    *[(MEMO, content, "^'computed'$") for content in (huge, endless, DEEP)],
    (WHEEL, inflating_wheel, "refused: .*METADATA is over 16 MB"),
    (SDIST, sdist_with("PKG-INFO", lambda: bytes(16_000_001)), "PKG-INFO is over 16 MB"),
    (SDIST, sdist_with("setup.py", lambda: b"0," * 1_000_000), "'version': '1.5'"),
    (SDIST, sdist_with("setup.py", lambda: b"-" * 100_000 + b"1"), "'version': '1.5'"),
    (SDIST, sdist_with("setup.py", lambda: b"a" + b".a" * 900 + b"()"), "'version': '1.5'"),
    (SDIST, sdist_with("pyproject.toml", DOTTED.encode), "'version': '1.5'"),
    (SDIST, sdist_with("setup.cfg", f"[options]\na{GAP}b".encode), "'version': '1.5'"),
    ("pins.txt", f"flax{GAP}==1{GAP};{GAP}os_name == 'posix'", r"Pin\(name='flax', version='1'"),
    ("pins.txt", f"flax{GAP}x", "is not a requirement"),
    ("pins.txt", "flax==1" + " \\\n" * 200_000, r"Pin\(name='flax'"),
    ("pins.txt", "a @ ./" + "a-1" * 30_000 + ".whl", "names neither a wheel"),
    ("more.txt", f"flax{GAP}>=1", r"^\['flax +>=1'\]"),
    ("more.txt", "1" * 90_000 + " x", "is not a requirement"),
    ("more.txt", "a" * 200_000, "line 1: over the limit of 100,000 characters"),
    ("more.txt", "a\n" * 100_000, "line 20001: over the limit of 20,000 requirements"),
    ("more.txt", "a; " + "(" * 50_000, "is not a requirement"),
    *[("uv.lock", UV_LOCK + text, "nested too deeply") for text in (DOTTED, f"b = {DEEP}")],
    ("uv.lock", UV_LOCK + UV_LOCK.partition("\n")[2] * 100, "over 100 releases"),
    *[(file, f"a = {DEEP}", "nested too deeply") for file in ("poetry.lock", "app/pyproject.toml")],
    ("poetry.lock", '[[package]]\nname = "a"\n' * 101 + "[metadata]", "over 100 releases"),
    ("poetry.lock", f'[metadata]\npython-versions = "{"^1 || " * 9999}^2"', "over 500 characters"),
    *[(f, t, "deeply|YAML") for f in ("pixi.lock", "environment.yml") for t in (DEEP, MERGES)],
    ("pixi.lock", "- a\n" * 600_000, "over 500,000 values"),
    ("environment.yml", "dependencies: [a " + "(" * 900 + "1]", "is not a conda package"),
    ("environment.yml", "dependencies:\n" + "- a\n" * 20_001, "limit of 20,000 requirements"),
    ("app/pyproject.toml", doubling(60), r"^\(ProjectPins.*'flax'"),
    ("app/pyproject.toml", doubling(200), "nested too deeply"),
    ("app/pyproject.toml", doubling(60, "; os_name != '{n}{side}'"), "limit of 20,000"),
    ("setup.py", "-" * 100_000 + "1", "nested too deeply"),
    ("setup.py", "0," * 400_000, "over 100,000"),
    ("setup.py", SCRIPT, "nested too deeply"),
    ("setup.cfg", f"[options]\na{GAP}b", "line 2 is not valid INI"),
    ("setup.cfg", "[options.extras_require]\na = " + "%(a)s" * 999, "over 100,000 characters"),
    ("pins.txt", "\n" * 1_000_001, "over the limit of 1,000,000 lines"),
    *[
        (f, "[]," * 600_000, "over 1,000,000 values")
        for f in ("uv.lock", "lock.json", "catalog.json")
    ],
    ("lock.json", DEEP, "is damaged: it is nested too deeply"),
    ("lock.json", json.dumps(WRONG_WHEELS), "is damaged at main.wheels.0"),
    ("catalog.json", DEEP, "is not a catalog"),
    ("catalog.json", '{"repository": "a", "images": [' + "{}," * 400_000 + "{}]}", "images.0"),
    ("report.log", '{"level": "failed", "checks": [' + "{}," * 400_000 + "{}]}", "is damaged at"),
    ("report.log", '{"level": "failed", "checks": [' + "[]," * 5_000_000 + "0]}", "values"),
    *[("report.log", text * 100_000, "no whole report") for text in ("{\n", '{"\\', "0: ")],
    ("state/reports/1/gpu.json", DEEP, "is damaged"),
    ("out/index.json", DEEP, "is damaged"),
    ("auth.json", DEEP, "is damaged"),
    (".docker/config.json", DEEP, "^{}$"),
    *[("uv.toml", text, "cannot be parsed") for text in (DOTTED, f"a = {DEEP}")],
    *[(".condarc", text, "cannot be parsed") for text in (DEEP, MERGES)],
    *[("pip.conf", f"[global]\n{t}", "cannot be parsed") for t in (f"a{GAP}b", "a\n" * 400_000)],
    ("templates/Dockerfile.j2", "{{ " + "(" * 5000, "refused: .*Dockerfile.j2"),
    ("templates/Dockerfile.j2", "", "refused: .*Dockerfile.j2 is empty"),
    ("templates/Dockerfile.j2", "{{ 1 / 0 }}", "refused: .*Dockerfile.j2: division by zero"),
    (
        "templates/Dockerfile.j2",
        "{% for _ in range(10**12) %}" + "x" * 99 + "{% endfor %}",
        over(1),
    ),
    *[("paste.txt", text, "^Evidence") for text in ('{"' * 99_999, '{"\\' * 99_999, GAP + "x")],
    ("paste.txt", '{"a": ' + DEEP + "}", "^Evidence"),
]


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("limits") for _ in CASES]
    for (file, content, _), folder in zip(CASES, folders, strict=True):
        (path := folder / file).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content) if isinstance(content, str) else content(path)
    return in_little_memory(zip((case[0] for case in CASES), folders, strict=True))


def test_every_reader_ends_well_in_little_memory(outcomes):
    assert {file for file, _, _ in CASES} == set(READERS)
    wrong = [
        (file, expected, found[:300])
        for (file, _, expected), found in zip(CASES, outcomes, strict=True)
        if found.startswith("crashed") or not re.search(expected, found)
    ]
    assert wrong == []


def test_a_file_may_be_as_large_as_its_limit_and_no_larger(tmp_path):
    (path := tmp_path / "file").write_bytes(b"12345")
    assert read_limited(path, 5) == read_limited(io.BytesIO(b"12345"), 5) == b"12345"
    with pytest.raises(BadInput, match=f"{path} is over 4 bytes"):
        read_limited(path, 4)


def test_a_pipe_that_stays_open_is_refused_at_the_limit():
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as pipe, os.fdopen(writing, "wb", buffering=0) as sender:
        sender.write(b"12345")
        with pytest.raises(BadInput, match="The pipe is over 4 bytes"):
            read_limited(pipe, 4, "The pipe")


def test_a_download_stops_at_the_limit():
    chunks = iter([b"123"] * 5)
    with pytest.raises(BadInput, match="The page is over 8 bytes"):
        join_limited(chunks, 8, "The page")
    assert len(list(chunks)) == 2


def test_the_manual_states_each_limit():
    stated = set(re.findall(r"\| (\d+) MB", Path(ROOT / "docs/files.md").read_text()))
    sizes = [size for size in vars(limits).values() if isinstance(size, limits.SizeLimit)]
    assert stated == {str(size // 1_000_000) for size in sizes}
