"""Backup, restore and purge of a generated shop on SQLite, each as its command."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.report import Options, Row, best_seconds
from benchmarks.server import command, generated_shop, scratch_shop
from benchmarks.suites.soak import shop_sizes
from tests.service import Client, Process


def run(options: Options) -> Iterator[Row]:
    sizes = shop_sizes(options)
    size = f"{sizes['events']:,} events"
    with (
        scratch_shop(options, generated_shop(options, **sizes), auto_train=False) as settings,
        scratch_shop(options) as restored,
        Process(settings, "--no-jobs") as server,
    ):
        file = settings.data_dir.with_name("shop.zip")
        server.client.buy("leaver", "SKU-00001")
        server.client.send_ok("DELETE", "users/leaver")
        for work, arguments in (("Backup", ["backup", file]), ("Purge", ["purge"])):
            with ThreadPoolExecutor(1) as pool:
                writes = pool.submit(_longest_write, server.port, ended := threading.Event())
                try:
                    seconds = best_seconds(lambda arguments=arguments: command(settings, *arguments), 1)
                finally:
                    ended.set()
            waited = f"the longest write took {writes.result():.2f} s"
            yield Row(f"{work} while serving; {size}", f"{seconds:.1f} s", "", waited, "", None)
        seconds = best_seconds(lambda: command(restored, "restore", file), 1)
        database = (settings.data_dir / "nextpick.db").stat().st_size
        files = (
            f"a backup of {file.stat().st_size / 2**20:.0f} MB for a database of {database / 2**20:.0f} MB"
        )
        yield Row(f"Restore; {size}", f"{seconds:.1f} s", "", files, "", None)


def _longest_write(port: int, ended: threading.Event) -> float:
    longest = 0.0
    with Client(port) as client:
        while not ended.wait(0.02):
            started = time.perf_counter()
            client.buy("writer", "SKU-00001")
            longest = max(longest, time.perf_counter() - started)
    return longest
