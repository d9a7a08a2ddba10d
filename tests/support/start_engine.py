"""Start an engine by hand: `PYTHONPATH=tests python -m support.start_engine podman [PORT...]`."""

import argparse
import signal
from contextlib import nullcontext, suppress

from support.engines import ENGINES

parser = argparse.ArgumentParser(description="Runs an empty engine until it is interrupted.")
parser.add_argument("engine", choices=ENGINES)
parser.add_argument("ports", type=int, nargs="*", help="loopback ports that it may reach")
parser.add_argument("--gpu", action="store_true", help="offer the stand-in driver through CDI")
arguments = parser.parse_args()

with ENGINES[arguments.engine]() as engine, engine.gpu() if arguments.gpu else nullcontext():
    engine.reach(*arguments.ports)
    print(f"export DOCKER_HOST={engine.variables['DOCKER_HOST']}", flush=True)
    with suppress(KeyboardInterrupt):
        signal.pause()
