"""Commands and accidents in any order, against a plain record of what was known when."""

import json
import shutil
import tempfile
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import typer
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from jaxbake.cli.verify import verify
from jaxbake.errors import CheckFailed, JaxbakeError
from jaxbake.oci.manifest import digest_of
from support.release_world import World
from support.releases import A100, H100, STEM, MadeUpImage

ONE, OTHER = MadeUpImage.of(b"one"), MadeUpImage.of(b"other")
IMAGES = (ONE, OTHER, replace(ONE, packing=9))  # the last has the first's contents
ALIAS = "cuda12.3"
SEEN = Counter()

images = st.sampled_from([ONE, *IMAGES])
gpus = st.sampled_from([H100, A100])
verdicts = st.sampled_from([True, True, False])
runs = st.tuples(st.sampled_from([H100, H100, A100, None]), verdicts)
disks = st.sampled_from([None, None, "full", "read-only"])
# What befalls the n-th manifest that a command writes.
KINDS = ["lost", "refused", "stop before", "stop after", "a failure", "a rival"]
accidents = st.sampled_from([None] * 8 + [(n, kind) for n in (0, 1, 2, 4) for kind in KINDS])


@dataclass(frozen=True)
class Verdict:
    time: int
    image: MadeUpImage
    gpu: tuple
    passed: bool


class Gate(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        folder = Path(tempfile.mkdtemp())
        self.stack.callback(shutil.rmtree, folder)
        self.world = self.stack.enter_context(World(folder, IMAGES, self.on_write).entered())
        self.known, self.elsewhere, self.violations = [], [], []
        self.time, self.accident, self.writes, self.noted = 0, None, 0, 0
        self.written = set()

    def teardown(self):
        self.stack.close()

    def verdict(self, image, run):
        self.time += 1
        return Verdict(self.time, image, *run)

    def note_local_runs(self):
        for _ in self.world.reports[self.noted :]:
            if self.world.next_run[0]:
                self.known.append(self.verdict(self.world.image, self.world.next_run))
        self.noted = len(self.world.reports)

    def may_be_released(self, image):
        self.note_local_runs()
        own = [it for it in self.known if it.image.fingerprint == image.fingerprint]
        passes = [it for it in own if it.passed]
        return bool(passes) and all(
            any(it.gpu == failure.gpu and it.time > failure.time for it in passes)
            for failure in own
            if not failure.passed
        )

    def has_receipt_of_a_pass(self, digest):
        blobs = self.world.registry.blobs
        tags = self.world.registry.tags
        manifests = [json.loads(blobs[tags[tag]]) for tag in tags if tag.startswith("receipt-")]
        receipts = [json.loads(blobs[each["layers"][0]["digest"]]) for each in manifests]
        return any(
            (it["subject"], it["report"]["level"]) == (digest, "verified") for it in receipts
        )

    def on_write(self, tag, body, store):
        digest = digest_of(body)
        image = next((it for it in IMAGES if self.world.digests[it] == digest), None)
        if image and tag in (STEM, ALIAS, image.twin):
            SEEN["release tags"] += 1
            if not (self.may_be_released(image) and self.has_receipt_of_a_pass(digest)):
                self.violations.append((tag, self.known))
            self.written.add((tag, image))
        self.writes += 1
        kind = None
        if self.accident and self.accident[0] < self.writes:
            (_, kind), self.accident = self.accident, None
            SEEN[kind] += 1
        if kind in ("a failure", "a rival"):
            written, self.written = self.written, set()
            with suppress(JaxbakeError):
                if kind == "a rival":
                    self.world.promote(OTHER if image != OTHER else ONE)
                elif image:
                    self.store_report(*self.run_on(image, (A100, False)))
            self.written = written
        if kind not in ("lost", "refused", "stop before"):
            store()
        if kind in ("stop before", "stop after"):
            raise KeyboardInterrupt
        return 403 if kind == "refused" else 201

    def run_on(self, image, run):
        return self.verdict(image, run), self.world.report(image, run)

    def store_report(self, verdict, report):
        """A pass may count once it is sent. A failure must once `attest` has taken it."""
        self.known += [verdict] if verdict.passed else []
        if self.world.attest(verdict.image, report).stored:
            self.known.append(verdict)

    def command(self, work, accident=None, disk=None):
        self.accident, self.writes, self.written = accident, 0, set()
        tagged_before = dict(self.world.local_tags)
        with self.world.disk(disk), suppress(JaxbakeError, KeyboardInterrupt):
            work()
        self.accident = None
        self.note_local_runs()
        assert self.violations == []
        tags = self.world.registry.tags
        for tag, image in self.written:  # a failure may have come while the tag was on its way
            assert self.may_be_released(image) or tags.get(tag) != self.world.digests[image]
        if accident and accident[1] == "a rival" and self.written:
            assert tags.get(STEM) == tags.get(ALIAS)
        return {t for t, held in self.world.local_tags.items() if tagged_before.get(t) != held}

    @initialize(pushed=st.sampled_from([IMAGES, IMAGES[:1], ()]), has_passed=verdicts)
    def candidates(self, pushed, has_passed):
        for image in pushed:
            self.world.build(image, (None, True), push=True)
            if has_passed:
                self.store_report(*self.run_on(image, (H100, True)))
        self.noted = len(self.world.reports)

    @rule(image=images, run=runs, push=st.booleans(), accident=accidents, disk=disks)
    def build(self, image, run, push, accident, disk):
        tagged = self.command(lambda: self.world.build(image, run, push), accident, disk)
        if run[0] and not run[1]:
            assert tagged == set()

    @rule(image=images, run=runs, disk=disks)
    def verify(self, image, run, disk):
        self.command(lambda: self.world.verify(image, run), disk=disk)

    @rule(image=images, accident=accidents, disk=disks)
    def push(self, image, accident, disk):
        self.command(lambda: self.world.push(image), accident, disk)

    @rule(image=images, gpu=gpus, passes=verdicts, is_late=st.booleans(), accident=accidents)
    def run_on_a_cluster(self, image, gpu, passes, is_late, accident):
        self.elsewhere.append(self.run_on(image, (gpu, passes)))
        if not is_late:
            self.command(lambda: self.store_report(*self.elsewhere[-1]), accident)

    @rule(position=st.integers(0, 9), accident=accidents)
    def attest_an_earlier_run(self, position, accident):
        if self.elsewhere:
            earlier = self.elsewhere[position % len(self.elsewhere)]
            self.command(lambda: self.store_report(*earlier), accident)

    @rule(image=images, accident=accidents)
    def promote(self, image, accident):
        done = []
        self.command(lambda: done.append(self.world.promote(image)), accident)
        if done and not (accident and accident[1] == "a rival"):
            assert {self.world.registry.tags[tag] for tag in (STEM, ALIAS)} == {
                self.world.digests[image]
            }

    @rule(image=images, accident=accidents)
    def pass_everywhere_and_release(self, image, accident):
        """Whatever went before, the gate opens again."""
        self.command(lambda: self.world.build(image, (None, True), push=True))
        for gpu in (H100, A100):
            self.command(lambda gpu=gpu: self.world.verify(image, (gpu, True)))
        self.command(lambda: self.world.push(image))
        for gpu in (H100, A100):
            self.command(lambda gpu=gpu: self.store_report(*self.run_on(image, (gpu, True))))
        self.promote(image, accident)
        if accident is None:
            assert self.world.registry.tags[STEM] == self.world.digests[image]


@pytest.mark.parametrize("examples", [50, pytest.param(1000, marks=pytest.mark.exhaustive)])
def test_no_release_tag_is_written_with_a_standing_failure_or_without_a_pass(examples):
    limits = {"max_examples": examples, "stateful_step_count": 14}
    run_state_machine_as_test(
        Gate, settings=settings(**limits, suppress_health_check=list(HealthCheck))
    )
    assert SEEN["release tags"] > 20 and len(SEEN) > 3, "too little has happened"


@pytest.fixture
def world(tmp_path):
    def store(tag, body, store):
        return store()[0]

    with World(tmp_path, [ONE], store).entered() as entered:
        yield entered


@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_a_failure_that_cannot_be_stored_is_printed_and_ends_the_earlier_pass(
    world, fault, monkeypatch, capsys
):
    world.verify(ONE, (H100, True))
    world.next_run = (H100, False)
    monkeypatch.setattr("jaxbake.cli.verify.open_runtime", lambda _: world)
    with world.disk(fault), pytest.raises(typer.Exit) as ending:
        verify(world.images[ONE].id, require_gpu=True, as_json=True)
    printed = capsys.readouterr()
    assert (ending.value.exit_code, json.loads(printed.out)["level"]) == (3, "failed")
    assert str(world.folder / "state") in printed.err
    for _ in range(2):
        with pytest.raises(CheckFailed, match="failed verification"):
            world.push(ONE)
        shutil.rmtree(world.folder / "cache", ignore_errors=True)
    world.verify(ONE, (H100, True))
    assert len(world.push(ONE).tags) == 3


def test_with_the_cache_on_the_same_full_disk_no_pass_is_left(world):
    world.verify(ONE, (H100, True))
    (world.folder / "cache").touch()
    with world.disk("full"):
        result = world.build(ONE, (H100, False))
    assert (result.exit_code, result.report.level, result.tags) == (3, "failed", ())
    with pytest.raises(CheckFailed, match="has not been verified"):
        world.push(ONE)
