"""Build and push two images in three ways, and print the tables of docs/performance.md."""

import argparse
import signal
import sys
import tempfile
import traceback
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))  # for its made-up wheels

from ours import measure_jaxbake
from peers import measure_pip, measure_uv
from stage import Stage, say
from tables import print_tables

WAYS = {"jaxbake": measure_jaxbake, "uv": measure_uv, "pip": measure_pip}


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("--small", action="store_true", help="made-up wheels: tries the method")
    parser.add_argument("--only", nargs="+", choices=WAYS, default=list(WAYS), help="these ways")
    parser.add_argument("--folder", default="/var/tmp", help="where scratch files go")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    figures: dict[str, float] = {}
    failed = []
    with (
        tempfile.TemporaryDirectory(prefix="jaxbake-bench-", dir=options.folder) as folder,
        Stage(Path(folder), options.small) as stage,
    ):
        for name in options.only:
            try:
                for figure, value in WAYS[name](stage):
                    figures[f"{name} {figure}"] = value
                    say(f"RESULT {name} {figure}: {value:,.1f}")
            except Exception:  # the other ways' figures are still worth having
                traceback.print_exc()
                failed.append(name)
        print_tables(figures, stage)
    if failed:
        say(f"Not measured whole: {', '.join(failed)}. Repeat with ARGS='--only NAME'.")
    return len(failed)


if __name__ == "__main__":
    sys.exit(main())
