import subprocess
import sys
import threading

import pytest

from jaxbake.threads import Workers, tidy_up

NEVER_ENDING = """
import signal, threading
from jaxbake import threads
threads._JOBS_GRACE = threads._TIDYING_GRACE = 0.1
try:
    try:
        with threads.Workers(1) as workers:
            workers.submit(threading.Event().wait)
            signal.raise_signal(signal.SIGINT)
    finally:
        threads.tidy_up(threading.Event().wait)
except KeyboardInterrupt:
    raise SystemExit(130)
"""


def test_neither_a_job_nor_tidying_up_holds_ctrl_c_back():
    assert subprocess.run([sys.executable, "-c", NEVER_ENDING], timeout=120).returncode == 130


def test_after_any_other_failure_jobs_and_tidying_up_are_waited_for(monkeypatch):
    monkeypatch.setattr("jaxbake.threads._JOBS_GRACE", 0)
    monkeypatch.setattr("jaxbake.threads._TIDYING_GRACE", 0)
    tidied = []
    with pytest.raises(ZeroDivisionError), Workers(2) as workers:
        slow = workers.submit(threading.Event().wait, 0.1)
        try:
            workers.submit(divmod, 1, 0).result()
        finally:
            tidy_up(lambda: tidied.append(threading.Event().wait(0.02)))
            assert tidied
    assert slow.done()
