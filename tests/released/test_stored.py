"""What the first release stored opens whole, and means what it meant."""

import json

import pytest

from released import internals
from released.contract import V1, missing

MEANING = json.loads((V1 / "meaning.json").read_text())
CATALOG = json.loads((V1 / "catalog.json").read_text())
[IMAGE] = CATALOG["images"]
REFUSED = "cuda12.8-py3.12-torch2.3.1"  # its jax 0.12.1 calls a later NCCL than its 2.27.5


def lock_path(cell):
    return V1 / "project/images" / cell / "lock.json"


def test_the_matrix_gives_the_same_cells():
    assert not missing(MEANING["matrix"], internals.matrix_as_read(V1 / "project/matrix.yaml"))


@pytest.mark.parametrize("cell", MEANING["locks"])
def test_a_lock_keeps_its_bytes_and_checksum(cell):
    assert internals.lock_written_again(lock_path(cell)) == lock_path(cell).read_bytes()
    assert internals.checksum_of_lock(lock_path(cell)) == MEANING["locks"][cell]


def test_a_lock_that_a_later_rule_refuses_is_left_alone_and_names_its_command(jaxbake, project):
    command = f"`jaxbake lock --mend --id {REFUSED}`"
    assert command in " ".join(jaxbake("lock", "--id", REFUSED, exit_code=1).stderr.split())
    stored = project / "images" / REFUSED / "lock.json"
    assert stored.read_bytes() == lock_path(REFUSED).read_bytes()


@pytest.mark.parametrize("cell", [cell for cell in MEANING["locks"] if cell != REFUSED])
def test_a_lock_is_fresh_so_locking_needs_no_index(cell, jaxbake, project):
    jaxbake("lock", "--id", cell)
    assert (project / "images" / cell / "lock.json").read_bytes() == lock_path(cell).read_bytes()
    jaxbake("lock", "--check", "--id", cell)


def test_the_build_record_is_found_from_its_lock():
    [stored] = V1.glob("state/builds/*/*.json")
    found = internals.build_records(lock_path(MEANING["built"]))
    assert not missing([json.loads(stored.read_text())], found)


@pytest.mark.parametrize("kind", ["cpu", "gpu"])
def test_a_report_stands_and_earns_the_same_tags(kind):
    [path] = V1.glob(f"state/reports/*/{kind}.json")
    stored, image = json.loads(path.read_text()), MEANING["images"][kind]
    assert not missing(stored, internals.stored_report(stored["fingerprint"]))
    assert internals.tags_earned(stored["fingerprint"], image["labels"]) == image["tags"]


def test_the_receipt_opens_whole(registry):
    [layer] = registry.document(MEANING["receipt_tag"])["layers"]
    content = registry.blobs[layer["digest"]]
    assert not missing(json.loads(content), internals.receipt_as_read(content))


@pytest.mark.parametrize("found_by", ["receipt-", "sha256-"])
def test_the_receipt_is_a_pass_that_releases_the_image(found_by, jaxbake, registry):
    reference = f"{registry.repository}@{IMAGE['digest']}"
    kept = {tag: digest for tag, digest in registry.tags.items() if tag.startswith(found_by)}
    registry.tags = {}
    jaxbake("promote", reference, exit_code=1)
    registry.tags = dict(kept)
    jaxbake("promote", reference)
    assert registry.tags == kept | dict.fromkeys(MEANING["images"]["gpu"]["tags"], IMAGE["digest"])


def test_a_new_receipt_is_stored_where_the_release_looks(jaxbake, registry):
    released = registry.document(MEANING["receipt_tag"])
    [report] = V1.glob("state/reports/*/gpu.json")
    registry.tags = {}
    jaxbake("attest", f"{registry.repository}@{IMAGE['digest']}", report)
    prefix = MEANING["receipt_tag"].rpartition("-")[0]
    [new] = [registry.document(tag) for tag in registry.tags if tag.startswith(f"{prefix}-")]
    assert not missing({key: released[key] for key in ("artifactType", "subject")}, new)


def test_the_catalog_opens_whole():
    assert not missing(CATALOG, internals.catalog_as_read(V1 / "catalog.json"))


def test_pick_answers_from_the_catalog(jaxbake):
    pick = ("pick", "--catalog", V1 / "catalog.json", "--driver", "570.86.15", "--gpu")
    assert jaxbake(*pick, "H100").stdout.strip() == MEANING["picked"]
    jaxbake(*pick, "K80", exit_code=1)


def test_the_registry_gives_the_same_catalog(jaxbake, registry):
    printed = jaxbake("catalog", "--repository", registry.repository, "--json").stdout
    current = json.loads(printed.replace(registry.repository, CATALOG["repository"]))
    assert not missing(CATALOG, current)
