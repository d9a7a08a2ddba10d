import io
import tarfile
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from jaxbake.oci.compression import DamagedStream
from jaxbake.runtime.local.headers import BLOCK, read_header

FIELDS = ("type", "mode", "uid", "gid", "size", "mtime", "linkname")
NAMES = st.lists(st.text("aé \n=\udcff", min_size=1, max_size=60), min_size=1, max_size=4)


def read(blocks):
    length = BLOCK
    while isinstance(header := read_header(blocks[:length].ljust(length, b"\0")), int):
        length += header
    return header


@st.composite
def headers(draw):
    header = tarfile.TarInfo("/".join(draw(NAMES)))
    header.type = draw(st.sampled_from([tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE]))
    header.linkname = "/".join(draw(NAMES)) if header.issym() else ""
    header.mode, header.uid = draw(st.integers(0, 0o7777)), draw(st.sampled_from([0, 7, 1 << 22]))
    header.size, header.mtime = draw(st.sampled_from([0, 513, 1 << 34])), 315619200
    forms = [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT]
    with suppress(ValueError):  # too long for that format
        return header.tobuf(draw(st.sampled_from(forms)), "utf-8")
    return header.tobuf(tarfile.PAX_FORMAT, "utf-8")


@given(headers())
def test_a_header_reads_as_tarfile_reads_it(blocks):
    ours, theirs = (
        read(blocks),
        tarfile.TarFile(fileobj=io.BytesIO(blocks), encoding="utf-8").next(),
    )
    assert ours.name.rstrip("/") == theirs.name
    assert [getattr(ours, it) for it in FIELDS] == [getattr(theirs, it) for it in FIELDS]


@settings(max_examples=60)
@given(headers(), st.integers(0, 4000), st.binary(min_size=1, max_size=12))
def test_a_changed_header_is_read_or_called_damaged(blocks, place, other):
    place %= len(blocks)
    with suppress(DamagedStream):
        assert isinstance(read(blocks[:place] + other + blocks[place + len(other) :]).name, str)
