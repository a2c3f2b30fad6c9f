"""The quality suite on the development window, which is where a change to `auto` is judged."""

from functools import partial

from benchmarks.suites import quality

run = partial(quality.run, development=True)
