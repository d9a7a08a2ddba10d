"""The figures as Markdown. One that was not measured shows as nan."""

import math
import os
from collections import defaultdict

from jaxbake.assemble.layers.planning import plan_layers
from jaxbake.matrix import load_matrix
from jaxbake.render.cell_files import script_files
from jaxbake.render.store import stored_locks
from support.small_project import ROOT

_WAYS = {
    "pip": "`RUN pip install`",
    "uv": "BuildKit, uv, layers split by hand",
    "jaxbake": "jaxbake",
}
_IMAGES = ("first", "second")
_TARGETS = (
    ("first image", "first", 4, 2),
    ("second image", "second", 25, 2),
    ("bytes pushed for the second image", "second megabytes", 12, 1),
)


def print_tables(figures, stage):
    got = defaultdict(lambda: math.nan, figures)
    for name in (f"{way} {which}" for way in _WAYS for which in _IMAGES):
        got[name] = got[f"{name} build"] + got[f"{name} push"]

    def time(name):
        return f"{got[name]:.0f} s ({got[f'{name} build']:.0f} + {got[f'{name} push']:.0f})"

    def ratio(way, figure, target):
        times = got[f"{way} {figure}"] / got[f"jaxbake {figure}"]
        return f"{times:.2f}x (target {target}x{'' if times >= target else ', missed'})"

    print(f"\n{_setting(stage)}")
    _table(
        ("", "first image (build + push)", "second image", "pushed for the second"),
        *(
            (
                title,
                time(f"{way} first"),
                time(f"{way} second"),
                f"{got[f'{way} second megabytes']:,.0f} MB",
            )
            for way, title in _WAYS.items()
        ),
    )
    _table(
        ("jaxbake's lead", "over `RUN pip install`", "over BuildKit with uv"),
        *(
            (title, ratio("pip", figure, over_pip), ratio("uv", figure, over_uv))
            for title, figure, over_pip, over_uv in _TARGETS
        ),
    )

    def floor(which):
        inflate, load = (got[f"jaxbake {which} floor {part}"] for part in ("inflate", "load"))
        times = got[f"jaxbake {which} build"] / (inflate + load)
        return f"{inflate:.1f} + {load:.1f} s; the build takes {times:.2f}x that"

    _table(
        ("jaxbake", "first image", "second image"),
        ("floor: inflate and hash + Docker's load", *map(floor, _IMAGES)),
        ("peak memory of the build", *(f"{got[f'jaxbake {w} memory']:.0f} MB" for w in _IMAGES)),
        ("verification", *(f"{got[f'jaxbake {which} verification']:.0f} s" for which in _IMAGES)),
        (
            "rebuild with nothing changed (target: under 3 s)",
            f"{got['jaxbake unchanged']:.1f} s",
            "",
        ),
    )
    distinct, in_all, cells = _default_matrix()
    print(
        f"\nThe default matrix's {cells} images add up to {in_all / 1e9:.1f} GB, "
        f"of which {distinct / 1e9:.1f} GB are distinct."
    )


def _setting(stage):
    info, (first, second) = stage.client.info(), stage.locks
    moved = [wheel.name for wheel in second.main.wheels if wheel not in first.main.wheels]
    return (
        f"{'MADE-UP WHEELS. ' if stage.is_small else ''}{os.cpu_count()} cores, Docker Engine "
        f"{info['ServerVersion']} on {info['Driver']}. The first image is {first.id}, from "
        f"{first.download_size / 1e9:.1f} GB of downloads. The second is {second.id}; "
        f"it differs in {', '.join(moved)}."
    )


def _default_matrix():
    """From the locks: a layer is about as large as the files that it is made from."""
    matrix = load_matrix(ROOT / "matrix.yaml")
    locks = stored_locks(matrix, matrix.cells).values()
    layers = [layer for lock in locks for layer in plan_layers(lock, script_files(), 1)]
    distinct = {layer.key: layer.weight for layer in layers}
    return sum(distinct.values()), sum(layer.weight for layer in layers), len(locks)


def _table(header, *rows):
    print()
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |", flush=True)
