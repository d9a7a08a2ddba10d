import pytest

from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.progress import Progress
from jaxbake.runtime import choice
from jaxbake.runtime.names import RuntimeName


@pytest.fixture
def chosen(monkeypatch):
    def choose(working, name=None, variable=""):
        def opener(name):
            def open_it(_):
                if name not in working:
                    raise OutsideTrouble(f"{name} is broken.", f"Mend {name}.")
                return name

            return open_it

        monkeypatch.setenv(choice.VARIABLE, variable)
        monkeypatch.setattr(choice, "_OPENERS", {it: opener(it) for it in choice._OPENERS})
        progress = Progress()
        progress.note = (notes := []).append
        return choice.open_runtime(progress, name), notes

    return choose


def test_auto_takes_docker_where_it_answers_and_else_says_why_not(chosen):
    assert chosen(set(RuntimeName)) == ("docker", [])
    assert chosen({"podman", "rootless"}) == (
        "rootless",
        ["Using the rootless runtime. docker is broken."],
    )
    assert chosen({"apptainer"})[0] == "apptainer"


def test_the_flag_outranks_the_variable_and_neither_falls_back(chosen):
    assert chosen(set(RuntimeName), variable=" Podman")[0] == "podman"
    assert chosen(set(RuntimeName), "auto", "podman")[0] == "docker"
    with pytest.raises(OutsideTrouble, match=r"^podman is broken"):
        chosen({"docker"}, "podman")
    with pytest.raises(BadInput, match="JAXBAKE_RUNTIME=lxc is no runtime"):
        chosen({"docker"}, variable="lxc")


def test_with_none_the_message_has_the_cause_and_the_way_out_of_each(chosen):
    with pytest.raises(OutsideTrouble) as raised:
        chosen(())
    for name in set(RuntimeName) - {"auto"}:
        assert f"{name} is broken" in raised.value.cause
        assert f"Mend {name}" in raised.value.way_out


def test_a_podman_that_is_missing_or_does_not_start_says_so(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(OutsideTrouble, match="no `podman` on PATH"):
        choice.open_runtime(name="podman")
    (tmp_path / "podman").write_text("#!/bin/sh\necho 'Error: no subuid range' >&2\nexit 125\n")
    (tmp_path / "podman").chmod(0o755)
    with pytest.raises(OutsideTrouble, match="does not start: Error: no subuid range"):
        choice.open_runtime(name="podman")
