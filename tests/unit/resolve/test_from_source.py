"""Packages that are published only as source."""

from jaxbake.files import sha256_of
from jaxbake.lock.store import dump_lock, read_lock
from jaxbake.resolve.plan import plan_cells
from support.sdists import add_backend, make_sdist
from support.world import cell


def planned(*packages, **keys):
    entry = {"jax": "0.6.2", "python": "3.12", "packages": list(packages)} | keys
    return plan_cells([cell("12.8", **entry)], {})[0]


def test_a_source_is_locked_by_hash_with_its_tools_and_never_run(index, tmp_path):
    add_backend(index.folder)
    index.add("helper", "1.0")
    steps = f"open({str(tmp_path / 'ran')!r}, 'w')"
    tools = ["backend", "numpy<1", "absent; os_name == 'nt'"]
    archive = make_sdist(index.folder, "ops", "2.0", requires=["helper"], tools=tools, steps=steps)
    lock = planned("ops").lock
    [build] = lock.main.from_source
    assert (build.archive.sha256, build.compiles) == (sha256_of(archive), False)
    assert [tool.name for tool in build.tools] == ["backend"]  # NumPy is the image's own
    assert {"ops", "helper"} <= lock.main.versions.keys() - {"backend"}
    assert not (tmp_path / "ran").exists()
    (tmp_path / "lock.json").write_bytes(dump_lock(lock))
    assert read_lock(tmp_path / "lock.json") == lock


def test_a_source_is_taken_only_for_a_release_without_wheels(index):
    add_backend(index.folder)
    index.add("parser", "2.0")
    index.add("config", "1.0", ["parser<2"])
    index.add("fast", "2.0", tag="cp313-cp313-manylinux2014_x86_64")
    index.add("user", "1.0", ["fast"])
    for name, version in [("parser", "1.0"), ("parser", "2.0"), ("fast", "2.0"), ("fast", "0.1")]:
        make_sdist(index.folder, name, version)
    assert [b.version for b in planned("config").lock.main.from_source] == ["1.0"]
    assert not planned("parser").lock.main.from_source
    assert planned("user").nearest["python"] == "3.13"  # and not `fast` from before its binaries


def test_a_build_requirement_that_cannot_be_had_is_refused(index):
    make_sdist(index.folder, "ops", "2.0", tools=["backend>=7"])
    add_backend(index.folder)
    [finding] = planned("ops").findings
    assert "ops 2.0 is built from source, which takes backend>=7" in finding.message
