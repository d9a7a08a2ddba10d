"""`attest` and `promote` on a real registry. Every GPU report here is made up."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from jaxbake.oci.manifest import INDEX_TYPE
from jaxbake.oci.registry.artifacts import attach
from jaxbake.oci.registry.documents import Manifest
from jaxbake.oci.registry.repository import Repository
from jaxbake.publish.receipts import RECEIPT_TYPE, attest
from jaxbake.publish.references import get_remote
from jaxbake.publish.sbom import attach_sbom
from jaxbake.verify.report import Report
from support.registry_front import forward, proxy_to, serving
from support.releases import A100, H100, STEM, MadeUpImage, gpu_report

pytestmark = [pytest.mark.network]

OLD, NEW = MadeUpImage.of(b"old"), MadeUpImage.of(b"new")
FAILING = {"failing": "gpu-jax:0"}


def promote(shelf, reference, *flags):
    return shelf.jaxbake("promote", reference, *flags)


def store(shelf, reference, content, tag):
    """A receipt that did not pass through `attest`."""
    with Repository(shelf.repository, writable=True) as repository:
        image = get_remote(repository, reference.partition("@")[2])
        attach(repository, image.manifest, RECEIPT_TYPE, json.dumps(content).encode(), tag, {})


def test_a_pass_releases_the_digest_and_repeating_changes_nothing(shelf):
    reference = shelf.push(NEW, f"{STEM}-candidate")
    refusal = promote(shelf, reference)
    assert (refusal.returncode, "no passing receipt" in refusal.stderr) == (1, True)
    for _ in range(2):
        by_tag = f"{shelf.repository}:{STEM}-candidate"
        assert shelf.attest(by_tag, gpu_report(NEW.fingerprint)).returncode == 0
        run = promote(shelf, by_tag, "--json")
        tags = [STEM, NEW.twin, "cuda12.3"]
        assert json.loads(run.stdout)["tags"] == [f"{shelf.repository}:{tag}" for tag in tags]
        assert shelf.held() == dict.fromkeys([*tags, f"{STEM}-candidate"], reference)
    [receipt] = shelf.receipts()
    manifest = shelf.registry.get(f"{shelf.name}/manifests/{receipt}").json()
    digest = reference.partition("@")[2]
    assert manifest["subject"]["digest"] == digest
    index = shelf.registry.get(f"{shelf.name}/manifests/{digest.replace(':', '-')}").json()
    assert [entry["artifactType"] for entry in index["manifests"]] == [RECEIPT_TYPE]


def relabelled():
    gpus = [{"name": H100[0], "compute_capability": H100[1]}]
    return gpu_report(NEW.fingerprint, (), level="verified") | {"gpus": gpus, "driver": "570.86.15"}


@pytest.mark.parametrize(
    ("report", "reason"),
    [
        (gpu_report(OLD.fingerprint), "another image"),
        (gpu_report(NEW.child(b"more").fingerprint), "another image"),
        (gpu_report(NEW.fingerprint, ()), "no GPU run"),
        (gpu_report(NEW.fingerprint, (), level="verified"), "no GPU run"),
        (relabelled(), "no whole GPU run"),
        (gpu_report(NEW.fingerprint, [("Tesla K80", "3.7")]), "envelope"),
        (gpu_report(NEW.fingerprint, driver="470.57.02"), "envelope"),
    ],
)
def test_a_report_that_proves_nothing_leaves_the_release_tags_untouched(shelf, report, reason):
    shelf.released(OLD)
    reference, before, receipts = shelf.push(NEW), shelf.held(), shelf.receipts()
    run = shelf.attest(reference, report)
    assert (run.returncode, reason in run.stderr) == (1, True)
    assert shelf.receipts() == receipts
    # Nor does it count when it is put into the registry by other means.
    receipt = {"subject": reference.partition("@")[2], "attested": "2026-01-01T00:00:00Z"}
    store(shelf, reference, receipt | {"report": report}, f"receipt-{NEW.fingerprint[7:19]}-1")
    assert promote(shelf, reference).returncode == 1
    assert shelf.held() == before


def test_a_failure_stands_until_the_same_gpu_type_and_driver_pass(shelf):
    shelf.released(OLD)
    before, reference = shelf.held(), shelf.attested(NEW)
    for machine in (
        FAILING | {"level": "verified"},
        {"gpus": [A100]},
        {"driver": "580.65.06"},
    ):
        shelf.attested(NEW, **machine)
        run = promote(shelf, reference)
        assert run.returncode == 1
        assert "H100 with driver 570.86.15 (gpu-jax:0)" in run.stderr
        assert shelf.held() == before
    shelf.attested(NEW, gpus=[("NVIDIA H100 PCIe", "9.0")])
    assert promote(shelf, reference).returncode == 0


def test_a_pass_through_a_compatibility_library_is_none_on_the_kernels_driver(shelf, tmp_path):
    reference = shelf.attested(NEW, **FAILING)
    run = shelf.attest(reference, gpu_report(NEW.fingerprint, driver_library="580.65.06"))
    through = "driver 570.86.15 through the compatibility library 580.65.06"
    assert f"passed on {H100[0]}, {through}." in run.stdout
    assert "The failure on H100 with driver 570.86.15 stands" in run.stdout
    shelf.attested(NEW, driver_library="570.86.15")
    assert promote(shelf, reference).returncode == 0
    run = shelf.jaxbake("catalog", "--repository", shelf.repository, "--output", "site", "--json")
    runs = json.loads(run.stdout)["images"][0]["runs"]
    assert [(each["verdict"], each.get("driver_library")) for each in runs] == [
        ("cleared", None),
        ("passed", "580.65.06"),
        ("passed", "570.86.15"),
    ]
    assert through in (tmp_path / "site/index.html").read_text()


def test_a_pass_from_before_a_failure_does_not_clear_it(shelf):
    earlier, later = ({"finished": f"2025-0{month}-01T00:00:00Z"} for month in (1, 3))
    reference = shelf.attested(NEW, **earlier)
    shelf.attested(NEW, finished="2025-02-01T00:00:00Z", **FAILING)
    shelf.attested(NEW, **earlier)
    assert promote(shelf, reference).returncode == 1
    shelf.attested(NEW, **later)
    assert promote(shelf, reference).returncode == 0


def test_a_failure_follows_the_contents_to_another_digest_and_a_pass_does_not(shelf):
    repacked = replace(NEW, packing=9)
    assert shelf.attested(NEW) != shelf.push(repacked)
    assert "no passing receipt" in promote(shelf, shelf.push(repacked)).stderr
    shelf.attested(NEW, gpus=[A100], **FAILING)
    assert "has failed on A100" in promote(shelf, shelf.attested(repacked)).stderr


def test_a_bad_file_does_not_keep_another_files_failure_off_the_record(shelf):
    run = shelf.attest(shelf.push(NEW), {"error": "no GPU"}, gpu_report(NEW.fingerprint, **FAILING))
    assert run.returncode == 2
    assert "Stored: failed" in run.stdout
    assert len(shelf.receipts()) == 1


def test_all_gpus_asks_for_each_that_the_cell_names(shelf):
    reference = shelf.attested(NEW, gpus=[H100, ("NVIDIA A30", "8.0")])
    run = promote(shelf, reference, "--all-gpus")
    assert (run.returncode, "no pass on A100" in run.stderr, shelf.held()) == (1, True, {})
    assert promote(shelf, shelf.attested(NEW, gpus=[A100]), "--all-gpus").returncode == 0


def test_an_alias_can_return_to_an_earlier_release(shelf):
    old, new = shelf.released(OLD), shelf.released(NEW)
    assert shelf.held() == {STEM: new, "cuda12.3": new, OLD.twin: old, NEW.twin: new}
    assert promote(shelf, f"{shelf.repository}:{OLD.twin}").returncode == 0
    assert shelf.held() == {STEM: old, "cuda12.3": old, OLD.twin: old, NEW.twin: new}


def test_an_immutable_tag_never_moves(shelf):
    first, repacked = shelf.released(NEW), shelf.released(replace(NEW, packing=9))
    assert shelf.held() == {STEM: repacked, "cuda12.3": repacked, NEW.twin: first}
    shelf.push(NEW, OLD.twin)
    before = shelf.held()
    for image in (OLD, MadeUpImage.of(b"third", alias=NEW.twin)):
        run = promote(shelf, shelf.attested(image))
        assert (run.returncode, "immutable" in run.stderr, shelf.held()) == (1, True, before)


@pytest.mark.parametrize(
    ("labels", "reason"),
    [
        ({"fallback": "true"}, "never become a release"),
        ({"alias": "receipt-1"}, "cannot be a release tag"),
        ({"alias": "two words"}, "cannot be a release tag"),
    ],
)
def test_labels_that_rule_out_a_release(shelf, labels, reason):
    run = promote(shelf, shelf.attested(MadeUpImage.of(**labels)))
    assert (run.returncode, reason in run.stderr, shelf.held()) == (1, True, {})


@pytest.mark.parametrize("child", [NEW.child(b"more"), NEW.child(own="label"), OLD.child(b"more")])
def test_a_child_is_released_in_its_own_repository_and_not_in_its_parents(shelf, child):
    own = replace(shelf, name=f"{shelf.name}-child")
    assert own.held() == {}
    reference = own.released(child)
    assert own.held() == dict.fromkeys([STEM, child.twin, "cuda12.3"], reference)

    parent = shelf.released(NEW)
    if child.layers[0] != b"new":  # only the mark of `push` tells a child of another build
        with Repository(shelf.repository, writable=True) as repository:
            attach_sbom(repository, repository.manifest(STEM), b"{}", own_build=True)
    reference = shelf.attested(child)
    run = promote(shelf, reference)
    assert (run.returncode, "repository of its own" in run.stderr) == (1, True)
    assert set(shelf.held().values()) == {parent}
    assert promote(shelf, reference, "--replace-parent").returncode == 0


def test_a_child_in_buildkits_index_is_promoted_as_that_index(shelf):
    inner, note = (shelf.push(each).partition("@")[2] for each in (NEW, OLD))
    with Repository(shelf.repository, writable=True) as repository:
        entries = [
            repository.manifest(digest).descriptor | {"platform": {"os": os, "architecture": cpu}}
            for digest, os, cpu in ((note, "unknown", "unknown"), (inner, "linux", "amd64"))
        ]
        document = {"schemaVersion": 2, "mediaType": INDEX_TYPE, "manifests": entries}
        repository.put_manifest(index := Manifest(json.dumps(document).encode(), INDEX_TYPE))
    reference = f"{shelf.repository}@{index.digest}"
    assert shelf.attest(reference, gpu_report(NEW.fingerprint)).returncode == 0
    assert promote(shelf, reference).returncode == 0
    assert shelf.held()[STEM] == reference


def test_simultaneous_receipts_all_count(shelf):
    digest = shelf.push(NEW).partition("@")[2]

    def attest_on(number):
        failing = "gpu-jax:0" if number == 3 else None
        report = gpu_report(NEW.fingerprint, driver=f"570.{number}", failing=failing)
        with Repository(shelf.repository, writable=True) as repository:
            attest(repository, get_remote(repository, digest), Report.model_validate(report))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(attest_on, range(6)))
    assert len(shelf.receipts()) == 6
    assert "driver 570.3" in promote(shelf, f"{shelf.repository}@{digest}").stderr


def test_a_registry_with_the_referrers_api_gets_no_fallback_tag_and_is_asked(shelf):
    digest, referrers = shelf.push(NEW).partition("@")[2], []

    def with_referrers(request):
        if "/referrers/" in request.path:
            return 200, {}, json.dumps({"manifests": referrers}).encode()
        if "/tags/list" in request.path:  # as if a clean-up had removed the receipts' tags
            return 200, {}, b'{"tags": null}'
        status, headers, body = forward(shelf.registry, request)
        if "/manifests/receipt-" in request.path:
            referrers.append(Manifest(request.body).descriptor | {"artifactType": RECEIPT_TYPE})
            headers["OCI-Subject"] = digest
        return status, headers, body

    with serving(with_referrers) as front:
        reference = f"{front.host}/{shelf.name}@{digest}"
        assert shelf.attest(reference, gpu_report(NEW.fingerprint)).returncode == 0
        assert promote(shelf, reference).returncode == 0
    assert not any(tag.startswith("sha256-") for tag in shelf.registry.all_tags(shelf.name))


def test_a_receipt_of_a_newer_format_blocks_rather_than_being_passed_over(shelf):
    reference = shelf.attested(NEW)
    store(shelf, reference, {"version": 2}, f"receipt-{NEW.fingerprint[7:19]}-2")
    run = promote(shelf, reference)
    assert (run.returncode, "upgrade" in run.stderr, shelf.held()) == (1, True, {})


def test_promotion_writes_manifests_alone_and_survives_an_interruption(shelf, waits):
    reference = shelf.attested(NEW)
    with proxy_to(shelf.registry) as proxy:
        through = reference.replace(shelf.registry.host, proxy.host)
        proxy.cuts = lambda request: request.method == "PUT" and request.path.endswith("cuda12.3")
        assert promote(shelf, through).returncode == 3
        assert list(shelf.held()) == [NEW.twin]
        proxy.cuts = None
        assert promote(shelf, through).returncode == 0
    assert len(shelf.held()) == 3
    assert all("/manifests/" in each.path for each in proxy.requests if each.method != "GET")


def test_references_that_name_no_image_of_jaxbakes(shelf):
    foreign = shelf.push(MadeUpImage((b"foreign",), {}))
    for reference, reason in (
        (foreign, "not built by jaxbake"),
        (f"{shelf.repository}:missing", "has no"),
        (shelf.repository, "no tag or digest"),
        ("jax:cuda12.3", "local name"),
    ):
        run = promote(shelf, reference)
        assert (run.returncode, reason in run.stderr) == (2, True)
