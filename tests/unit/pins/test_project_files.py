import pytest

from jaxbake.errors import BadInput
from jaxbake.pins.reading import read_project
from jaxbake.platforms import AMD64
from support.world import cell


def test_files_are_named_as_pip_takes_them(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "s/t")
    lines = ["wheels/a-1-py3-none-any.whl", "b @ ./b-1.tar.gz ; os_name == 'posix'"]
    lines += ["c @ git+https://${TOKEN}@example.org/c@v1", "d==1", "d==1.0", "e==1; 'a' == 'b'"]
    (tmp_path / "pins.txt").write_text("\n".join(lines))
    a, b, c, _ = read_project(cell("12.9", tmp_path, project="pins.txt")).on("3.12.1", AMD64).pins
    assert a.links[0].url == (tmp_path / lines[0]).as_uri()
    assert b.links[0].url == (tmp_path / "b-1.tar.gz").as_uri()
    assert c.git.url == "https://s%2Ft@example.org/c"


def test_options_after_a_requirement_and_a_bare_repository_are_taken_as_by_pip(tmp_path):
    (tmp_path / "more.txt").write_text("git+ssh://git@example.org/lab/My.Tool.git@a/b")
    lines = ["jaxlib==0.4.7+cuda11.cudnn86 -f https://example.org/page", "-r file:more.txt"]
    (tmp_path / "pins.txt").write_text("\n".join(lines))
    a, b = read_project(cell("12.9", tmp_path, project="pins.txt")).on("3.12.1", AMD64).pins
    assert a.version == "0.4.7+cuda11.cudnn86"
    assert (b.name, b.is_unnamed, b.git.revision) == ("my-tool", True, "a/b")


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("uv.lock", "version = 1\n[[package", "is a damaged uv.lock: .*at end of document"),
        ("uv.lock", "version = 2\npackage = []", "has version 2"),
        ("uv.lock", "version = 1\n[[package]]\nname = 'a'", "'source' is missing"),
        ("pins.txt", "# nothing", "lists no requirement"),
        ("pins.txt", "jax==0.6.2\njax==0.7.0", "0.6.2 and 0.7.0"),
        ("pins.txt", "jax==0.6.2\nnumpy=1.26=py_0", "line 2"),
        ("pins.txt", "jax==0.6.2\n- flax==0.10.2", "line 2"),
        ("pins.txt", "jax==0.6.2\n-e git+git@example.org:a/b.git#egg=b", "line 2"),
        ("pins.txt", "a @ https://u:secret@[x/a-1-py3-none-any.whl", "not a requirement"),
        ("pins.txt", "-r https://u:secret@example.org/a.txt", "not the path of a file"),
        ("pins.txt", "a @ git+https://u:secret@example.org/a@--x", "not a git pin"),
    ],
)
def test_a_file_that_is_no_lock_is_bad_input(tmp_path, file, text, words):
    (tmp_path / file).write_text(text)
    with pytest.raises(BadInput, match=words) as raised:
        read_project(cell("12.9", tmp_path, project=file)).on("3.12.1", AMD64)
    assert "secret" not in str(raised.value)
