"""Cells that take their pins from a project's uv.lock or requirements."""

import json

import pytest

from jaxbake import compat
from jaxbake.errors import BadInput
from jaxbake.files import sha256_of
from jaxbake.lock.store import dump_lock
from jaxbake.resolve.plan import plan_cell, plan_cells
from support.index import Index
from support.sdists import add_backend, commit, source_files
from support.world import cell

CUDA_12_9 = compat.cuda_release("12.9").patches[-1].pins
STACK = ["jax==0.6.2", "jaxlib==0.6.2", "numpy==1.26.4", "scipy==1.12.0"]
STACK += [
    f"{name}=={CUDA_12_9[name]}" for name in ("nvidia-cublas-cu12", "nvidia-cuda-runtime-cu12")
]
STACK += ["nvidia-cudnn-cu12==9.19.0.56"]
REGISTRY = 'source = { registry = "https://index.example.org/simple" }'


@pytest.fixture
def plan(index, tmp_path):
    def plan(lines, cuda="12.9", file="requirements.txt", **keys):
        (tmp_path / file).write_text("\n".join(lines))
        return plan_cells([cell(cuda, tmp_path, project=file, **keys)], {})[0]

    return plan


def moves(planned):
    assert planned.lock, planned.findings
    return {move.name: move.locked for move in planned.lock.moves}


def package(name, version, *lines, source=REGISTRY):
    return "\n".join(["[[package]]", f'name = "{name}"', f'version = "{version}"', source, *lines])


def uv_lock(*packages, needs=(), head=""):
    edges = ", ".join(['{ name = "jax" }', *needs])
    root = package("own", "1", f"dependencies = [{edges}]", source='source = { editable = "." }')
    top = ["version = 1", 'requires-python = "==3.12.*"', head]
    return [*top, root, package("jax", "0.6.2"), *packages]


def test_every_pin_is_kept_where_no_rule_objects(plan):
    planned = plan([*STACK, "-e .", "--index-url x", 'absent==1; os_name == "nt"'], gpus=["H100"])
    assert moves(planned) == {}
    assert {f"{name}=={pin}" for name, pin in planned.lock.main.versions.items()} >= set(STACK)


def test_a_frozen_environment_is_read_with_a_warning_for_its_folders(plan):
    planned = plan(["jax[cuda12]==0.6.2", "six @ file:///croot/six_1/work", "layers"])
    assert "layers" in planned.lock.main.versions
    assert [f.culprits for f in planned.findings if f.rule == "project-folder"] == [("six",)]


def test_a_gpu_moves_one_pin_as_little_as_it_must_and_a_stored_lock_still_says_so(plan):
    planned = plan(STACK, gpus=["V100"])
    assert moves(planned) == {"nvidia-cudnn-cu12": "9.10.2.21"}
    [again] = plan_cells([planned.cell], {planned.cell.id: planned.lock})
    [told] = [finding.message for finding in again.findings if finding.rule == "pin-moved"]
    assert "9.19.0.56 moves to 9.10.2.21" in told and "V100" in told


def test_jax_moves_for_a_gpu_and_takes_along_only_what_it_must(plan, index):
    index.add("tied", "1.0", ["jax<0.4.30"])
    index.add("tied", "2.0", ["jax"])
    pins = ["jax==0.4.28", "tied==1.0", "layers==1.0", "scipy==1.12.0"]
    assert moves(plan(pins, "12.8", gpus=["A100"], python="3.12")) == {}
    planned = plan(pins, "12.8", gpus=["B200"], python="3.12")
    assert moves(planned) == {"jax": "0.5.3", "tied": "2.0"}
    assert "B200" in planned.lock.moves[0].reason


@pytest.mark.parametrize(
    ("lines", "taken"),
    [
        (["jax[cuda12]<0.6", "layers==1.0"], {"jax": "0.5.3"}),
        (["jaxlib==0.6.2"], {"jax": "0.6.2"}),
        (["-c caps.txt", "layers==1.0"], {"jax": "0.6.2"}),
        (["ancient==1.0"], {"jax": "0.4.26"}),
        (["jax==0.6.2", "torch>=2"], {"torch": "2.8.0"}),
        (["jax==0.6.2", "torchvision==0.23.0+cu128"], {"torch": "2.8.0"}),
    ],
)
def test_a_jax_or_torch_without_a_pin_of_its_own_suits_the_rest(session, tmp_path, lines, taken):
    (tmp_path / "caps.txt").write_text("jax==0.6.2")
    (tmp_path / "pins.txt").write_text("\n".join(lines))
    lock = plan_cell(session, cell("12.8", tmp_path, project="pins.txt")).lock
    assert lock.main.versions.items() >= taken.items()
    assert all(move.pinned.startswith(f"{move.locked}+") for move in lock.moves)


def test_the_nvidia_wheels_of_an_extra_do_not_change_the_images_cuda(plan):
    lines = uv_lock(*(package(name, pin) for name, pin in CUDA_12_9.items()))
    assert moves(plan(lines, "12.8", "uv.lock"))["nvidia-cuda-runtime-cu12"].startswith("12.8.")


def test_a_commit_of_jax_gives_way_only_to_a_release_that_the_entry_names(plan, tmp_path):
    lines = [f"jax @ git+{tmp_path.as_uri()}@main"]
    assert [finding.rule for finding in plan(lines).findings] == ["project-commit"]
    assert moves(plan(lines, jax="0.6.2")) == {"jax": "0.6.2"}


def test_the_wrong_cuda_is_refused_rather_than_torch_moved(plan):
    refused = plan(["jax==0.4.28", "torch==2.1.2"], "12.3", gpus=["A100"])
    assert (refused.lock, refused.nearest["cuda"]) == (None, "12.1")


def test_a_torch_that_cannot_share_gets_its_own_environment(plan):
    pins = ["jax==0.6.2", "torch==2.3.1", "torchvision==0.18.0+cu121", "numpy==1.26.4"]
    lock = plan(pins, "12.8", torch_mode="separate").lock
    assert "torchvision" in lock.torch.versions.keys() - lock.main.versions.keys()
    assert lock.torch.versions["numpy"] == lock.main.versions["numpy"] == "1.26.4"


def test_what_the_entry_names_outranks_a_pin(plan):
    planned = plan([*STACK, "layers==1.0"], jax="0.7.0", packages=["layers>=2"], libraries="system")
    moved = moves(planned)
    assert (moved["jax"], moved["layers"], moved["nvidia-cudnn-cu12"]) == ("0.7.0", "2.0", None)


def test_a_project_at_odds_with_itself_is_refused_with_the_chain(plan):
    refused = plan([*STACK, "layers==2.0"])
    assert "layers 2.0 requires jax>=0.7" in refused.findings[0].message
    assert refused.nearest is None


def test_a_uv_lock_gives_what_linux_installs_less_the_projects_own(plan, index):
    index.add("forked", "1.0")
    index.add("forked", "2.0")
    index.add("extra", "1.0")
    lines = uv_lock(
        package(
            "member",
            "1",
            'dependencies = [{ name = "layers", extra = ["more"] }]',
            '[package.dev-dependencies]\ndev = [{ name = "trainer" }]',
            source='source = { editable = "packages/member" }',
        ),
        package("layers", "2.0", '[package.optional-dependencies]\nmore = [{ name = "extra" }]'),
        *(
            package(*pin.split())
            for pin in ("extra 1.0", "trainer 1.0", "forked 1.0", "forked 2.0")
        ),
        needs=[
            '{ name = "member" }',
            """{ name = "forked", version = "1.0", marker = "sys_platform == 'linux'" }""",
            """{ name = "forked", version = "2.0", marker = "sys_platform == 'darwin'" }""",
        ],
        head='[manifest]\noverrides = [{ name = "jax", specifier = "==0.6.2" }]',
    )
    lock = plan(lines, file="uv.lock").lock
    versions = lock.main.versions
    assert [versions[n] for n in ("forked", "extra", "layers", "jax")] == [
        "1.0",
        "1.0",
        "2.0",
        "0.6.2",
    ]
    assert not {"own", "member", "trainer"} & versions.keys()
    assert (lock.python.version, lock.main.overridden) == ("3.12.2", ("jax",))
    assert plan(lines, file="uv.lock", python="3.13").nearest["python"] == "3.12"


def test_a_public_package_cannot_stand_in_for_the_one_that_the_project_hashed(
    plan, index, tmp_path
):
    index.add("acme", "1.0", files={"other.py": ""})
    with Index(tmp_path / "private") as private:
        sha256 = sha256_of(wheel := private.add("acme", "1.0"))
        pins = ["jax==0.6.2", f"acme==1.0 \\\n  --hash=sha256:{sha256}"]
        assert "hash" in plan(pins).findings[0].message
        url = f"{private.root}/files/{wheel.name}"
        files = f'wheels = [{{ url = "{url}", hash = "sha256:{sha256}" }}]'
        for planned in (
            plan(pins, indexes=[private.url]),
            plan(["jax==0.6.2", f"acme @ {url}"]),
            plan(uv_lock(package("acme", "1.0", files), needs=['{name = "acme"}']), file="uv.lock"),
        ):
            assert sha256 in [each.sha256 for each in planned.lock.main.wheels]
            assert b"127.0.0.1" not in dump_lock(planned.lock)


def test_a_git_pin_is_locked_by_its_commit_and_no_address(plan, index, tmp_path):
    add_backend(index.folder)
    index.add("tool", "9.0")
    repository = tmp_path / "repository"
    files = source_files("tool", "0.1", requires=["layers"])
    first = commit(repository, {f"python/{name}": text for name, text in files.items()})
    commit(repository, {"later": ""})
    source = f'source = {{ git = "{repository.as_uri()}?subdirectory=python&rev=x#{first}" }}'
    locked = uv_lock(package("tool", "0.1", source=source), needs=['{ name = "tool" }'])
    text = ["jax==0.6.2", f"-e git+{repository.as_uri()}@{first}#egg=tool&subdirectory=python"]
    for lock in (plan(locked, file="uv.lock").lock, plan(text).lock):
        [build] = lock.main.from_source
        assert (build.version, build.commit, build.subdirectory) == ("0.1", first, "python")
        assert [tool.name for tool in build.tools] == ["backend"]
        assert "repository" not in json.dumps(lock.model_dump())
    with pytest.raises(BadInput, match="has no commit"):
        plan([line.replace(first, "1" * 40) for line in text])


def test_a_uv_lock_plans_with_a_warning_while_its_repository_is_away(plan, index, tmp_path):
    for name in ("setuptools", "wheel", "setuptools-scm", "hatchling", "poetry-core", "flit-core"):
        index.add(name, "1.0")
    source = f'source = {{ git = "{(tmp_path / "away").as_uri()}#{"1" * 40}" }}'
    lines = uv_lock(package("tool", "0.1", source=source), needs=['{ name = "tool" }'])
    planned = plan(lines, file="uv.lock")
    assert planned.lock.main.from_source[0].commit == "1" * 40
    assert "git-unread" in [finding.rule for finding in planned.findings]
