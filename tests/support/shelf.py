"""Fixtures for the commands that work on a registry alone."""

import itertools
import json
import signal
import subprocess
from dataclasses import dataclass

import pytest

from jaxbake.cli.main import main
from support.registry import free_port
from support.releases import gpu_report

_COUNTER = itertools.count()


@pytest.fixture(autouse=True)
def nothing_of_the_developers(monkeypatch, own_registry_settings):
    for name in ("JAXBAKE_SIGNING_KEY", "JAXBAKE_GITHUB"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def jaxbake(capsys, monkeypatch, tmp_path):
    """Runs a command in this process, with no Docker daemon to be had."""

    def run(*arguments):
        handler = signal.getsignal(signal.SIGTERM)
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as ending:
            patch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{free_port()}")
            patch.chdir(tmp_path)
            main([str(argument) for argument in arguments])
        signal.signal(signal.SIGTERM, handler)
        return subprocess.CompletedProcess(arguments, ending.value.code, *capsys.readouterr())

    return run


@dataclass
class Shelf:
    """A repository, and the commands that work on it."""

    registry: object
    name: str
    folder: object
    jaxbake: object

    @property
    def repository(self):
        return f"{self.registry.host}/{self.name}"

    def push(self, image, *tags):
        return image.push(self.repository, self.folder, *tags)

    def attest(self, reference, *reports):
        files = [self.folder / f"report-{next(_COUNTER)}.json" for _ in reports]
        for file, report in zip(files, reports, strict=True):
            file.write_text(json.dumps(report))
        return self.jaxbake("attest", reference, *files)

    def attested(self, image, *tags, **machine):
        reference = self.push(image, *tags)
        run = self.attest(reference, gpu_report(image.fingerprint, **machine))
        assert run.returncode == 0, run.stderr
        return reference

    def released(self, image, **machine):
        reference = self.attested(image, **machine)
        run = self.jaxbake("promote", reference)
        assert run.returncode == 0, run.stderr
        return reference

    def held(self):
        """Tag -> reference, as the registry tells a client other than jaxbake's."""
        tags = self.registry.tags(self.name)
        return {tag: f"{self.repository}@{self.registry.digest(self.name, tag)}" for tag in tags}

    def receipts(self):
        return [tag for tag in self.registry.all_tags(self.name) if tag.startswith("receipt-")]


@pytest.fixture
def shelf(shared_registry, name, tmp_path, jaxbake):
    return Shelf(shared_registry, name, tmp_path, jaxbake)
