"""Learning gives way to serving. The rest of a worker must not: live writes wait for its commits."""

import os

LEARNING_NICENESS = 10


def lower_priority(niceness: int) -> None:
    """For good, and on Linux only for the calling thread and those that it starts; elsewhere for the process."""
    os.setpriority(os.PRIO_PROCESS, 0, max(niceness, os.getpriority(os.PRIO_PROCESS, 0)))
