"""`nextpick import` as a process of its own, killed and started again."""

import json
import subprocess
from collections import Counter

from tests.service import COMMAND, environment, eventually, nextpick, running

ROWS = 150_000


def test_killed_import_resumes_and_doubles_nothing(settings, tmp_path):
    # Each line comes three times, far apart, and all three count.
    lines = [(f"c{n % 997}", f"sku-{n % 89}", 1_700_000_000 + n % 1000) for n in range(ROWS // 3)] * 3
    file = tmp_path / "orders.csv"
    file.write_text("user,item,time\n" + "".join("{},{},{}\n".format(*line) for line in lines))
    settings = settings.model_copy(update={"job_lease_seconds": 2})
    with running(settings, worker=False) as client:
        with subprocess.Popen([*COMMAND, "import", "events", file], env=environment(settings)) as first:
            try:
                eventually(lambda: client.read("stats")["events"] or first.poll() is not None)
            finally:
                first.kill()
        (job,) = (job for job in client.read("jobs")["jobs"] if job["kind"] == "import")
        assert (job["status"], 0 < job["result"]["accepted"] < ROWS) == ("running", True)

        resumed = json.loads(nextpick(settings, "import", "events", file, "--json").stdout)
        # Starting over would have counted the rows already stored as duplicates.
        assert (resumed["accepted"], resumed["duplicates"]) == (ROWS, 0)
        assert client.read(f"jobs/{job['job_id']}")["status"] == "succeeded"
        rows = client.get("/v1/exports?kind=events").text.splitlines()[1:]
        assert Counter(tuple(row.split(",")[:2]) for row in rows) == Counter(line[:2] for line in lines)
        assert client.read("stats")["events"] == ROWS
        assert not list(settings.data_dir.rglob("spool.json"))
