"""However the text was copied, saved or mangled."""

import gzip
import html
import random
import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxbake.doctor import MAX_BYTES
from jaxbake.errors import BadInput
from support.pastes import LAYOUTS, examine, working

SAMPLES = [path.read_text() for path in sorted(Path(__file__).with_name("pastes").iterdir())]
SAMPLES += [layout(working(nvidia_cudnn_cu12="9.5.1.17")) for layout in LAYOUTS]


def each_line(prefix, suffix=""):
    return lambda text: "".join(f"{prefix}{line}{suffix}\n" for line in text.splitlines())


COPIES = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be without a mark": lambda text: text.encode("utf-16-be"),
    "cp1252": lambda text: text.replace("  ", "\xa0 ").encode("cp1252", "replace"),
    "double spaced": lambda text: text.replace("\n", "\n\n"),
    "quoted": each_line("> "),
    "indented": each_line("    ", "  "),
    "ci log": each_line("2025-03-04T09:15:02.1234567Z "),
    "fenced": lambda text: f"Here it is:\n```text\n{text}\n```\nThank you.",
    "grep's colours": lambda text: text.replace("jax", "\x1b[01;31m\x1b[Kjax\x1b[m\x1b[K"),
    "colours without the escape": lambda text: text.replace("jax", "[01;31m[Kjax[m[K"),
    "html": lambda text: html.escape(text, quote=False).replace("\n", "<br>"),
}


@pytest.mark.parametrize("copy", COPIES)
def test_a_copy_reads_as_the_original(copy):
    for sample in SAMPLES:
        original, copied = examine(sample), examine(COPIES[copy](sample))
        assert (copied.stack, copied.findings) == (original.stack, original.findings), sample


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"a" * (MAX_BYTES + 1), "over 10 MB"),
        (gzip.compress(SAMPLES[0].encode()), "binary"),
        (random.Random(1).randbytes(5000).replace(b"\0", b"\1"), "binary"),
        (b"\0" * 100, "binary"),
    ],
    ids=["large", "gzip", "noise", "zeros"],
)
def test_what_is_no_paste_is_refused(data, said):
    with pytest.raises(BadInput, match=said):
        examine(data)


PIECES = sorted({piece for text in SAMPLES for piece in re.findall(r"[\w.]+|\W", text)})
LINES = sorted({line for text in SAMPLES for line in text.splitlines(keepends=True)})


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from(LINES) | st.sampled_from(PIECES) | st.text(max_size=3), max_size=60)
)
def test_any_mixture_gets_a_verdict_that_its_findings_bear_out(parts):
    with suppress(BadInput):
        diagnosis = examine("".join(parts))
        is_broken = any(finding.severity == "error" for finding in diagnosis.findings)
        assert (diagnosis.verdict == "broken") == is_broken
        assert all(finding.fix and finding.source for finding in diagnosis.findings)
        assert diagnosis.findings or diagnosis.verdict == "ok"


def test_damaged_samples_still_get_a_verdict():
    chance = random.Random(8)
    for sample in SAMPLES * 4:
        pieces = re.findall(r"\w+|\W", sample)
        for _ in range(len(pieces) // 20):
            pieces[chance.randrange(len(pieces))] = chance.choice([*PIECES, "", "9" * 30, "٣"])
        assert examine("".join(pieces)).verdict in ("broken", "ok", "unknown")
