"""The host and the script in images agree on which machines an image is for."""

import pytest

from jaxbake.compat import Envelope, find_gpu, gpu_names, misfits
from jaxbake.compat.lookup import driver_cuda
from jaxbake.lock.store import read_lock
from support.small_project import ROOT
from verify.gpu.envelope import holds
from verify.lockfile import read_lock as read_in_image
from verify.outcome import PASSED

LOCKS = sorted(ROOT.glob("images/*/lock.json"))
DRIVERS = ["450.80.02", "470.82.01", "525.60.11", "525.60.13", "570.86.15", "580.65.06"]


@pytest.mark.parametrize("path", LOCKS, ids=lambda path: path.parent.name)
def test_the_host_answers_as_the_script_does(path):
    envelope, in_image = read_lock(path).envelope, read_in_image(path)
    answers = set()
    for gpu in map(find_gpu, gpu_names()):
        for driver in [*DRIVERS, envelope.driver]:
            seen = [(gpu.name, gpu.compute_capability)]
            outcome = holds(in_image, seen, driver, None, driver_cuda(driver))
            fits = not misfits(envelope, [gpu], driver)
            assert fits == (outcome.status == PASSED), (gpu, driver, outcome.detail)
            answers.add(fits)
    assert answers == {True, False}


def test_each_reason_is_given_and_what_is_unknown_is_none():
    envelope = Envelope(("9.0", "10.0"), "525.60.13")
    assert misfits(envelope, [find_gpu("B200"), find_gpu("B300")], "470") == [
        "B300 has compute capability 10.3, and the image supports 9.0, 10.0",
        "the driver is 470, and the image needs 525.60.13 or newer",
    ]
    assert misfits(envelope, [], None) == misfits(envelope, [], "525") == []
