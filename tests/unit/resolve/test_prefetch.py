from threading import Barrier

import pytest

from jaxbake.errors import OutsideTrouble
from jaxbake.resolve.base import base_system
from jaxbake.resolve.candidates.cells import candidates, listing_target
from jaxbake.resolve.candidates.prefetch import prefetching
from support.world import cell


@pytest.fixture
def search(session):
    """The candidates of an open entry, and the same as a search meets them."""
    asked = cell("12.8", python="3.12")
    system = base_system(asked)
    found = list(candidates(session, asked, system))
    target = listing_target(session, asked, system.glibc)
    return found, lambda *pythons: prefetching(session.finder, target, found, pythons)


def test_a_candidates_wheels_are_read_side_by_side(session, search, monkeypatch):
    found, meet = search
    both, read = Barrier(2, timeout=30), []
    monkeypatch.setattr(session.client, "metadata", lambda link: read.append((link, both.wait())))
    assert next(meet("3.12.1")) == found[0]
    assert {link.file.split("-")[0] for link, _ in read} == {"jax", "jax_cuda12_plugin"}


def test_nothing_is_read_until_a_candidate_has_failed(session, search, monkeypatch):
    found, meet = search
    monkeypatch.setattr(session.client, "metadata", lambda link: pytest.fail(link.file))
    assert list(meet()) == found


def test_a_file_that_cannot_be_read_does_not_end_the_search(session, search, monkeypatch):
    def fail(link):
        raise OutsideTrouble("down", "wait")

    found, meet = search
    monkeypatch.setattr(session.client, "metadata", fail)
    assert len(found) > 2 and list(meet("3.12.1")) == found
