"""What `init` makes CI install, and writing the workflows again."""

import hashlib
import os
import pty
import shutil
import subprocess
import sys
import zipfile

import pytest
import yaml
from installer.sources import WheelFile

from jaxbake.errors import BadInput
from jaxbake.render.ci_install import given_install
from jaxbake.render.own_wheel import own_wheel
from jaxbake.render.workflows import ACTION, LOGIN_ACTION, bare_name_warning, workflow_files
from support import shelf
from support.small_project import ROOT

COMMIT = f"git+https://example.org/team/jaxbake.git@{'a' * 40}"
HASHED = f"https://example.org/jaxbake-0.1.0-py3-none-any.whl#sha256={'b' * 64}"
RELEASE = ".github/workflows/images-release.yaml"

jaxbake = shelf.jaxbake


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    name, content = own_wheel()
    (path := tmp_path_factory.mktemp("wheel") / name).write_bytes(content)
    return path


def requirement_of(project):
    steps = yaml.safe_load((project / ACTION).read_text())["runs"]["steps"]
    [found] = [it["env"]["REQUIREMENT"] for it in steps if "REQUIREMENT" in it.get("env", {})]
    return found


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def run_unpacked(site, project, *arguments, **streams):
    project.mkdir(exist_ok=True)
    return subprocess.run(
        [sys.executable, "-m", "jaxbake", "init", *arguments],
        cwd=project,
        env=os.environ | {"PYTHONPATH": str(site)},
        **(streams or {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}),
    )


def test_the_wheel_is_sound_and_holds_the_code_that_runs(wheel):
    with WheelFile.open(wheel) as source:
        source.validate_record()
    with zipfile.ZipFile(wheel) as archive:
        assert (
            archive.read("jaxbake/errors.py") == (ROOT / "builder/jaxbake/errors.py").read_bytes()
        )


def test_an_installed_jaxbake_keeps_the_same_wheel_and_nothing_of_its_origin(wheel, tmp_path):
    shutil.unpack_archive(wheel, tmp_path / "site", "zip")
    [info] = tmp_path.glob("site/*.dist-info")
    (info / "direct_url.json").write_text('{"url": "https://me:token@example.org/private.git"}')
    (info / "RECORD").unlink()  # as in Debian's packages
    assert run_unpacked(tmp_path / "site", tmp_path / "project").returncode == 0
    path, digest = requirement_of(tmp_path / "project").split(" --hash=sha256:")
    assert (tmp_path / "project" / path).read_bytes() == wheel.read_bytes()
    assert digest == hashlib.sha256(wheel.read_bytes()).hexdigest()


def test_a_jaxbake_that_cannot_be_packed_says_so_and_asks(wheel, tmp_path):
    site, project = tmp_path / "site", tmp_path / "project"
    shutil.unpack_archive(wheel, site, "zip")
    shutil.rmtree(*site.glob("*.dist-info"))
    run = run_unpacked(site, project)
    assert (run.returncode, "--install-from" in run.stderr) == (0, True)
    assert [(project / name).exists() for name in ("matrix.yaml", ".github")] == [True, False]
    assert run_unpacked(site, project, "--update-ci").returncode == 2

    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"jaxbake\n{COMMIT}\n".encode())
    run = run_unpacked(site, project, stdin=terminal, stderr=terminal, stdout=subprocess.DEVNULL)
    os.close(terminal)
    os.close(keyboard)
    assert (run.returncode, requirement_of(project)) == (0, f"jaxbake @ {COMMIT}")


@pytest.mark.parametrize("source", [COMMIT, f"{COMMIT}#subdirectory=tools/jaxbake", HASHED])
def test_a_commit_or_a_hashed_url_may_be_given(source):
    install = given_install(source)
    assert (install.requirement, install.files) == (f"jaxbake @ {source}", {})


@pytest.mark.parametrize(
    "source",
    [
        "",
        "jaxbake",
        "jaxbake==0.1.0",
        COMMIT[:-30],
        COMMIT[:-40] + "main",
        COMMIT.replace("//", "//me:hunter2@"),
        COMMIT.replace("//", "//hunter2@"),
        COMMIT.replace("https://", "ssh://git@"),
        COMMIT.replace("https://example.org", "file://"),
        HASHED.partition("#")[0],
        HASHED.replace("#", "?token=hunter2#"),
        f"{HASHED}\nanother",
        "absent/jaxbake-0.1.0-py3-none-any.whl",
    ],
)
def test_any_other_source_is_refused_before_anything_is_written(jaxbake, tmp_path, source):
    run = jaxbake("init", "--install-from", source)
    assert (run.returncode, "hunter2" in run.stderr, files_of(tmp_path)) == (2, False, {})


def test_a_given_wheel_must_be_this_jaxbake(wheel, tmp_path):
    assert wheel.read_bytes() in given_install(str(wheel)).files.values()
    other = tmp_path / wheel.name
    with zipfile.ZipFile(wheel) as own, zipfile.ZipFile(other, "w") as changed:
        for name in own.namelist():
            changed.writestr(name, own.read(name).replace(b"exit_code = 2", b"exit_code = 9"))
    with pytest.raises(BadInput, match="another jaxbake"):
        given_install(str(other))
    other.write_bytes(wheel.read_bytes()[:1000])
    with pytest.raises(BadInput, match="cannot be read"):
        given_install(str(other))


@pytest.mark.parametrize(
    ("requirement", "warns"),
    [
        ('"jaxbake==0.1.0"', True),
        ("jaxbake", True),
        ("'jaxbake >= 0.1'", True),
        (f'"jaxbake @ {COMMIT}"', False),
        ('"."', False),
    ],
)
def test_an_install_by_name_is_recognised(tmp_path, requirement, warns):
    (tmp_path / ACTION).parent.mkdir(parents=True)
    (tmp_path / ACTION).write_text(f"env:\n  REQUIREMENT: {requirement}\n", newline="\r\n")
    assert bool(bare_name_warning(tmp_path)) == warns


def test_a_project_that_installs_by_name_is_told_and_mended(jaxbake, tmp_path):
    jaxbake("init", "--install-from", COMMIT)
    action = tmp_path / ACTION
    action.write_text(action.read_text().replace(f"jaxbake @ {COMMIT}", "jaxbake==0.1.0"))
    (tmp_path / RELEASE).unlink()
    before = files_of(tmp_path)
    for run in (jaxbake("init"), jaxbake("lock", "--check")):
        assert (run.returncode, "init --update-ci" in run.stderr) == (0, True)
    assert files_of(tmp_path) == before

    assert jaxbake("init", "--update-ci").returncode == 0
    assert "--hash=sha256:" in requirement_of(tmp_path)
    assert (jaxbake("lock", "--check").stderr, (tmp_path / RELEASE).exists()) == ("", True)
    assert not list(tmp_path.rglob("*.orig*"))


def test_an_update_loses_no_edit_and_leaves_no_old_wheel(jaxbake, wheel, tmp_path):
    jaxbake("init", "--install-from", wheel)
    assert "another jaxbake" in jaxbake("init", "--install-from", COMMIT).stdout
    (tmp_path / LOGIN_ACTION).write_text("mine")
    for edit in ("first", "second"):
        (tmp_path / RELEASE).write_text(edit)
        assert f"{RELEASE}.orig" in jaxbake("init", "--update-ci", "--install-from", COMMIT).stdout
    assert [path.read_text() for path in sorted(tmp_path.rglob("*.orig*"))] == ["first", "second"]
    assert (tmp_path / LOGIN_ACTION).read_text() == "mine"
    assert (requirement_of(tmp_path), list(tmp_path.rglob("*.whl"))) == (f"jaxbake @ {COMMIT}", [])


def test_an_update_needs_the_projects_matrix(jaxbake, tmp_path):
    run = jaxbake("init", "--update-ci")
    assert (run.returncode, "--matrix" in run.stderr, files_of(tmp_path)) == (2, True, {})


@pytest.mark.parametrize("oidc", [False, True])
def test_only_jobs_that_log_in_get_an_identity_and_only_if_asked(oidc):
    for text in workflow_files("matrix.yaml", ".", oidc).values():
        for job in yaml.safe_load(text).get("jobs", {}).values():
            logs_in = "REGISTRY_PASSWORD" in str(job)  # also the job that calls images-cell.yaml
            assert ("id-token" in job.get("permissions", {})) == (oidc and logs_in)
