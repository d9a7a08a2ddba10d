from dataclasses import replace

from jaxbake.render.cell_files import cell_files
from jaxbake.spec.image import stack_spec
from support.small_project import ROOT, default_lock


def test_both_engines_read_the_one_spec(monkeypatch):
    changes = {"user": "7", "entrypoint": ("tini", "--"), "command": ("a b",), "path": "/own"}
    spec = replace(stack_spec(default_lock()), environment={"A": "1"}, labels={"b": "2"}, **changes)
    monkeypatch.setattr("jaxbake.render.cell_files.stack_spec", lambda _: spec)
    dockerfile = cell_files(default_lock(), ROOT)["Dockerfile"].decode()
    for line in ('ENV PATH="/own:${PATH}" \\', '    A="1"', '      b="2"', "USER 7"):
        assert line in dockerfile.splitlines()
    assert 'ENTRYPOINT ["tini", "--"]\nCMD ["a b"]\n' in dockerfile

    base = {"Env": ["PATH=/bin", "A=0"], "User": "1", "Entrypoint": ["x"], "WorkingDir": "/srv"}
    assert spec.config(base) == {
        "Env": ["PATH=/own:/bin", "A=1"],
        "Labels": {"b": "2"},
        "User": "7",
        "WorkingDir": "/srv",
        "Entrypoint": ["tini", "--"],
        "Cmd": ["a b"],
    }
