"""Keeps one worker process alive beside a server."""

import logging
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from app.jobs.ticker import ticking

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 5


@contextmanager
def supervised_worker() -> Iterator[None]:
    """The worker stops when its input closes, which also happens if this process is killed."""

    def start() -> subprocess.Popen[bytes]:
        # -P keeps a folder named `app` in the working directory from standing in for this package.
        command = [sys.executable, "-P", "-m", "app.cli", "worker", "--until-input-ends"]
        return subprocess.Popen(command, stdin=subprocess.PIPE)

    worker = start()

    def stop() -> None:
        try:
            worker.communicate(timeout=PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            worker.kill()
            worker.wait()

    def revive() -> None:
        nonlocal worker
        if worker.poll() is not None:
            log.error("The worker ended with status %s; starting another.", worker.returncode)
            stop()
            worker = start()

    try:
        with ticking(revive, 1, "supervisor"):
            yield
    finally:
        stop()
