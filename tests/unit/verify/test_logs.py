import json

import pytest

from jaxbake.errors import BadInput
from jaxbake.text import as_text
from jaxbake.verify.logs import read_report
from jaxbake.verify.report import Report
from support.releases import gpu_report

PASS = gpu_report("sha256:1", note='a {brace, a "checks": [ and\na break')
FAILURE = gpu_report("sha256:1", failing="gpu-jax:0")
NOISE = 'INFO: {x}\n{"level": "info", "checks": []}\n{broken\na "quote\n{"level": "info", "m\n'
TIME = "2026-03-01T10:00:00.123456789Z "
PREFIXES = {
    "none": "",
    "kubectl --timestamps": TIME,
    "kubectl --prefix": "[pod/verify-x7k2p/verify] ",
    "both": f"[pod/verify-x7k2p/verify] {TIME}",
    "a node's log": f"{TIME}stdout F ",
    "srun --label": " 0: ",
    "indented": "\t    ",
    "compose": "\x1b[36mverify-1  |\x1b[0m ",
    "gh run view": f"verify (H100)\tRun jaxbake\t{TIME}",
    "quoted": "> ",
    "ts": "[10:00:00] ",
}


def read(text, encoding="utf-8"):
    return read_report(as_text(text.encode(encoding)), "log").model_dump()


def lines(document, indent=2, **layout):
    return json.dumps(document, indent=indent, **layout) + "\n"


@pytest.mark.parametrize("prefix", PREFIXES.values(), ids=PREFIXES)
@pytest.mark.parametrize("layout", [{}, {"indent": None}, {"sort_keys": True}, {"indent": "\t"}])
def test_a_log_gives_the_plain_report(prefix, layout):
    log = f"{NOISE}{lines(PASS, **layout)}bye\n"
    text = "".join(prefix + line for line in log.splitlines(keepends=True))
    assert read(text) == Report.model_validate(PASS).model_dump()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_windows_saves_it(encoding):
    assert read(lines(PASS).replace("\n", "\r\n"), encoding) == read(lines(PASS))


def test_the_whole_log_is_read():
    many = '{"level": "info", "step": 1}\n{no json\n' * 3000
    assert read(many + lines(PASS) + many) == read(lines(PASS))
    with pytest.raises(BadInput, match="several"):
        read(lines(PASS) + many + lines(FAILURE))


@pytest.mark.parametrize("indent", [None, 2])
def test_a_pass_beside_a_failure_that_is_cut_anywhere_is_refused(indent):
    whole, failure = lines(PASS, indent), lines(FAILURE, indent).rstrip()
    for end in (*range(1, 60), *range(60, len(failure), 37), len(failure) - 1):
        logs = [whole + failure[:end], f"{failure[: end + 1]}\n{whole}"]
        logs += [f"{failure[end:]}\n{whole}"] if '"needs_gpu"' in failure[end:] else []
        for log in logs:
            with pytest.raises(BadInput, match=r"cut off|several"):
                read(log)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "no whole report"),
        (lines(PASS)[:-9], "no whole report"),
        (lines(PASS) + lines({"log": json.dumps(FAILURE)}), "part of another"),
        (lines([PASS, FAILURE], None), "several"),
        (lines(PASS).replace('"gpus"', 'srun: error\n"gpus"'), "other lines in its middle"),
        ('{"a":' * 100_000, "no whole report"),
        ('{"checks":[' * 20_000 + "]}" * 20_000, "no whole report"),
        ("{" + " " * 300_000 + "x " * 100_000 + '"' + "\\" * 100_001, "no whole report"),
        (lines(PASS | {"more": [[]] * 500_000}, None), "over 1,000,000 values"),
        (lines(PASS | {"version": 2}), "Upgrade"),
        (lines(PASS | {"gpus": "H100"}), "damaged at gpus"),
    ],
    ids=range(11),
)
def test_a_file_that_is_not_one_report(text, reason):
    with pytest.raises(BadInput, match=reason):
        read(text)
