import codecs
import os

import pytest
from docker.utils.build import exclude_paths

from jaxbake.assemble.application import source
from jaxbake.assemble.application.credentials import suspect_files, suspect_variables
from jaxbake.assemble.application.source import read_source_tree
from jaxbake.errors import BadInput
from jaxbake.matrix import Cell
from jaxbake.oci.tar import stream_tar
from support.applications import git, write_files

FILES = dict.fromkeys(
    (
        *("a.py", "a.log", "keep.log", "#odd", "with space.txt", "data/x.bin", "data/keep/y.txt"),
        *("src/b.py", "src/b.log", "src/data/z.txt", "src/build/c.o", "build/d.o", "docs/é.md"),
    ),
    "",
)
PATTERNS = [
    "*.log\n!keep.log",
    "**/*.log",
    "data",
    "/data/\nbuild/",
    "data\n!data/keep",
    "data/*\n!data/keep",
    "*\n!src\n!a.py",
    "*\n!*/\n!*.py",
    "src/**\n!**/z.txt",
    "# a note\n\n\\#odd\nwith space.txt  \n?.py\n*/[a-c].log\né.md",
    "src/*/\n[unclosed",
]


def tree_of(folder, matrix_folder=None):
    return read_source_tree(Cell("12.3", source=str(folder), folder=matrix_folder or folder.parent))


def files_of(folder, matrix_folder=None):
    files = tree_of(folder, matrix_folder).files
    return {name for name, file in files.items() if file.is_regular or file.link}


def kept_by_git(folder):
    listed = git(folder, "ls-files", "-z", "--others", "--exclude-standard")
    return set(filter(None, listed.split("\0")))


@pytest.mark.parametrize("patterns", PATTERNS)
def test_a_gitignore_leaves_what_git_does(tmp_path, patterns):
    write_files(tmp_path, FILES | {".gitignore": patterns})
    git(tmp_path, "init", "-q")
    assert files_of(tmp_path) == kept_by_git(tmp_path)


def test_so_do_those_below_and_above_the_folder(tmp_path):
    ignoring = {".gitignore": "*.log\n/code/data\n", "code/src/.gitignore": "!b.log\n/data"}
    write_files(tmp_path, {f"code/{name}": "" for name in FILES} | ignoring)
    git(tmp_path, "init", "-q")
    write_files(tmp_path, {".git/info/exclude": "docs"})
    assert files_of(tmp_path / "code") == kept_by_git(tmp_path / "code")
    assert files_of(tmp_path / "code/data") == {"x.bin", "keep/y.txt"}


@pytest.mark.parametrize("patterns", [*PATTERNS[:8], "./src/../data/\n ! data/x.bin", "**.o"])
def test_a_dockerignore_leaves_what_dockers_client_does_and_outranks_a_gitignore(
    tmp_path, patterns
):
    write_files(tmp_path, FILES | {".dockerignore": patterns, ".gitignore": "*.py"})
    kept = exclude_paths(str(tmp_path), [line.strip() for line in patterns.splitlines()])
    wanted = {name for name in kept if (tmp_path / name).is_file()}
    if patterns == "**.o":  # as the daemon reads it
        wanted = {name for name in wanted if not name.endswith(".o")}
    assert files_of(tmp_path) - {".dockerignore"} == wanted - {".dockerignore"}


@pytest.mark.parametrize("name", [".gitignore", ".dockerignore"])
@pytest.mark.parametrize("saved", [codecs.BOM_UTF8 + b"a\r\nb\r\n", "a\r\nb".encode("utf-16")])
def test_an_ignore_file_may_come_from_any_editor(tmp_path, name, saved):
    write_files(tmp_path, {"a": "", "b": "", "c": "", name: saved})
    assert files_of(tmp_path) == {"c", name}


def test_what_belongs_to_the_host_or_to_jaxbake_stays_out(tmp_path):
    left_out = (".git/HEAD", "sub/.git", "any/pyvenv.cfg", "any/bin/x", ".pixi/e/conda-meta/a")
    left_out += ("__pycache__/a.pyc", "a.egg-info/x", "jax.sif", "matrix.yaml")
    left_out += ("images/cuda12.3/lock.json", "images/fetch/install.sh")
    kept = {"a.py", "images/logo.png", "env/game.py", ".dockerignore"}
    write_files(tmp_path, dict.fromkeys((*left_out, *kept), ""))
    os.mkfifo(tmp_path / "pipe")
    assert files_of(tmp_path, tmp_path) == kept


def test_the_first_lock_does_not_change_the_source(tmp_path):
    before = tree_of(write_files(tmp_path, {"a.py": ""}), tmp_path).checksum
    write_files(tmp_path, {"images/cuda12.3/lock.json": "", "images/verify/cli.py": ""})
    assert tree_of(tmp_path, tmp_path).checksum == before


def test_no_link_is_followed_out(tmp_path):
    write_files(tmp_path, {"outside/secret": "the secret", "code/sub/a": ""})
    links = {"file": "../outside/secret", "folder": tmp_path / "outside", "chain": "folder/secret"}
    links |= {"sub/absolute": tmp_path / "code/sub/a", "around": "../code/sub", "loop": "loop"}
    for name, target in links.items():
        (tmp_path / "code" / name).symlink_to(target)
    tree = tree_of(tmp_path / "code")
    assert tree.links_out == ["chain", "file", "folder"]
    inside = {name: file.link for name, file in tree.files.items() if file.link}
    assert inside == {"sub/absolute": "a", "around": "sub", "loop": "loop"}
    assert b"the secret" not in b"".join(stream_tar(tree.entries()))


def test_only_contents_names_and_the_executable_bit_count(tmp_path):
    file = write_files(tmp_path, {"a": "1", os.fsdecode(b"\xff\n"): ""}) / "a"
    seen = [tree_of(tmp_path).checksum]
    file.chmod(0o600)
    os.utime(file, (5, 5))
    assert tree_of(tmp_path).checksum == seen[0]
    for change in (lambda: file.write_text("2"), lambda: file.chmod(0o700)):
        change()
        os.utime(file, (5, 5))
        seen.append(tree_of(tmp_path).checksum)
    assert len(set(seen)) == 3
    assert b"".join(stream_tar(tree_of(tmp_path).entries()))


def test_a_file_that_changes_while_it_is_copied_stops_the_build(tmp_path):
    tree = tree_of(write_files(tmp_path, {"a": "1"}))
    assert tree.checksum
    write_files(tmp_path, {"a": "2"})
    with pytest.raises(BadInput, match="changed while"):
        list(stream_tar(tree.entries()))


def test_a_very_large_folder_is_refused_with_its_largest_files(tmp_path, monkeypatch):
    write_files(tmp_path, {"a.py": "", "runs/large.ckpt": "", "data.npy": "", "runs/log": ""})
    os.truncate(tmp_path / "runs/large.ckpt", 40_000_000_000)
    os.truncate(tmp_path / "data.npy", 300_000_000)
    with pytest.raises(BadInput, match=r"(?s)GB  runs/large\.ckpt.*MB  data\.npy.*\.dockerignore"):
        tree_of(tmp_path)
    write_files(tmp_path, {".dockerignore": "runs/*.ckpt"})
    assert "data.npy" in files_of(tmp_path)
    monkeypatch.setattr(source, "MOST_FILES", 4)
    with pytest.raises(BadInput, match="2  runs"):
        tree_of(tmp_path)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({}, "does not exist"),
        ({"code": ""}, "is not a folder"),
        ({"code/.gitignore": "*"}, "no file to copy"),
        ({"code/.wh.a": ""}, "deletes files"),
    ],
)
def test_a_folder_that_cannot_be_copied_is_named(tmp_path, files, words):
    with pytest.raises(BadInput, match=words):
        tree_of(write_files(tmp_path, files) / "code")


def test_credentials_are_known_by_name_or_content(tmp_path):
    names = (".env", "a/.env.local", ".netrc", "id_rsa", ".aws/credentials", "service-account.json")
    suspect = dict.fromkeys(names, "x") | {"a.py": f"T = 'hf_{'a' * 34}'"}
    suspect["a.pem"] = "-----BEGIN RSA PRIVATE" + " KEY-----"
    harmless = dict.fromkeys(
        (".env.example", "id_rsa.pub", "tokens.txt", "secrets.py", "c.pem"), "x"
    )
    assert set(suspect_files(tree_of(write_files(tmp_path, suspect | harmless)))) == set(suspect)
    env = (("HF_TOKEN", "x"), ("WANDB_API_KEY", "x"), ("MAX_TOKENS", "5"), ("PASSWORD", ""))
    assert suspect_variables(Cell("12.3", env=env)) == ["HF_TOKEN", "WANDB_API_KEY"]
