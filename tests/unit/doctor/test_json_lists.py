"""A JSON listing gives what the plain one gives, whichever tool wrote it and in whatever layout."""

import json
import re
import textwrap

import pytest

from support.pastes import examine, pip_json, rules, smi_table, working

BROKEN = working(nvidia_cudnn_cu12="9.5.1.17")
CPU_ONLY = {n: v for n, v in working().items() if not n.startswith(("nvidia", "jax-cuda"))}
A100 = smi_table("NVIDIA A100-SXM4-40GB", "550.54.15")

TOOLS = {
    "pip": lambda rows: [{"name": n, "version": v} for n, v in rows],
    "version first": lambda rows: [{"version": v, "name": n} for n, v in rows],
    "pip -v": lambda rows: [
        {"name": n, "location": "C:\\my {env}", "installer": "pip", "version": v} for n, v in rows
    ],
    "conda": lambda rows: [
        {"build_number": 0, "build_string": "pypi_0", "name": n, "platform": "pypi", "version": v}
        for n, v in rows
    ],
    "pixi": lambda rows: [
        {"name": n, "version": v, "build": None, "kind": "pypi"} for n, v in rows
    ],
    "pip inspect": lambda rows: {
        "version": "1",
        "installed": [
            {
                "metadata": {"name": n, "version": v, "description": 'Run {"pip install a==1"}'},
                "metadata_location": "/opt/my env",
                "installer": "pip",
                "requested": False,
            }
            for n, v in rows
        ],
    },
    "pipdeptree": lambda rows: [
        {
            "package": {"key": n, "package_name": n, "installed_version": v},
            "dependencies": [{"package_name": "pip", "installed_version": "24.0"}],
        }
        for n, v in rows
    ],
}
LAYOUTS = {
    "one line": json.dumps,
    "compact": lambda value: json.dumps(value, separators=(",", ":")),
    "jq": lambda value: json.dumps(value, indent=2, sort_keys=True),
    "PowerShell": lambda value: json.dumps(value, indent=4, separators=(",", ":  ")),
    "wrapped": lambda value: re.sub("(.{80})", "\\1\n", json.dumps(value)),
    "quoted": lambda value: textwrap.indent(json.dumps(value, indent="\t"), "> "),
}


def told(text):
    document = examine(text).as_json()
    return document["verdict"], document["findings"], document["packages"]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("tool", TOOLS)
def test_every_layout_reads_as_pips_own(tool, layout):
    for packages in (BROKEN, CPU_ONLY):
        text = LAYOUTS[layout](TOOLS[tool](packages.items()))
        assert rules(examine(f"{text}\n{A100}"))
        assert told(f"{text}\n{A100}") == told(f"{pip_json(packages)}\n{A100}")


def test_condas_python_and_builds_count_as_in_its_table():
    rows = [("python", "3.10.4", "h1_cpython"), ("jax", "0.4.26", "pyhd8ed1ab_0")]
    rows += [("jaxlib", "0.4.26", "cpu_py310h_0")]
    table = "".join(f"{n}   {v}   {build}   conda-forge\n" for n, v, build in rows)
    listed = json.dumps(
        [{"build_string": b, "name": n, "version": v} for n, v, b in rows], indent=2
    )
    assert rules(examine(listed + "\n" + A100))
    assert told(listed + "\n" + A100) == told(table + A100)
    assert examine(listed).understood == examine(table).understood


def test_a_listing_that_is_cut_off_keeps_its_whole_rows():
    text = json.dumps(TOOLS["version first"]([("jax", "0.6.2"), ("jaxlib", "0.6.2")]), indent=2)
    assert told(text[:-12])[2] == {"jax": "0.6.2"}


def test_rows_left_out_by_hand_prove_nothing_absent():
    assert rules(examine(pip_json(CPU_ONLY).replace("}, ", "},\n...\n", 1))) == []


def test_a_command_between_two_listings_is_seen():
    text = f"{pip_json(working())}\n$ pip list --format json | head\n{pip_json(CPU_ONLY)}"
    assert rules(examine(text)) == []
