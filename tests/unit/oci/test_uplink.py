import pytest

from jaxbake.oci.registry.uplink import Uplink

LAYER = 500_000_000


@pytest.mark.parametrize(("megabits", "has_room"), [(10, False), (20, False), (100, True)])
def test_a_second_large_layer_starts_only_on_a_line_that_carries_both_in_time(megabits, has_room):
    now = [0]
    uplink = Uplink(lambda: now[0])
    assert uplink.has_room(100 * LAYER)
    with uplink.share(LAYER):
        uplink.count(4_000_000)  # into the socket's buffer
        assert not uplink.has_room(LAYER)
        now[0] = 30
        uplink.count(30 * megabits * 125_000)
        assert uplink.has_room(LAYER) == has_room
