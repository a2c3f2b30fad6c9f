import gzip
import resource

import psutil
import pytest

from tests.service import Process

MEGABYTE, ROOM = 1 << 20, 2 << 30


def packed(start, unit, megabytes):
    return gzip.compress(start) + gzip.compress(unit * (MEGABYTE // len(unit))) * megabytes


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="the cap is a limit that Linux sets")
def test_input_that_unpacks_past_a_memory_cap_is_refused_and_the_service_goes_on(settings):
    files = {
        "rows.csv.gz": packed(b"user,item\n", b"1,2\n", 4000),
        "cells.csv.gz": packed(b"user,item\n1,2\n", b",", 4000),
        "nested.json.gz": packed(b"", b"[", 30),
    }
    bodies = [b"[" * 16_000_000, b"[" + b"[]," * 5_000_000 + b"[]]", b" " * (17 * MEGABYTE)]
    with Process(settings) as server:
        client, parent = server.client, psutil.Process(server.process.pid)
        assert client.upload("events", "user,item\nann,mug\n")["status"] == "succeeded"
        processes = [parent, *parent.children()]
        for process in processes:
            process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + ROOM,) * 2)
        for name, content in files.items():
            job = client.upload("events", content, name=name)
            assert job["status"] == "failed"
            assert job["error"].startswith(name)
        assert [client.post("/v1/events", content=body).status_code for body in bodies] == [413] * 3
        assert client.upload("events", "user,item\nbob,mug\n")["status"] == "succeeded"
        assert client.read("stats")["events"] == 2
        assert [parent, *parent.children()] == processes
