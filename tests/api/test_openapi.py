"""Schemathesis sends valid and invalid requests made from the OpenAPI document.

For a longer run, set FUZZ_EXAMPLES and FUZZ_SEED.
"""

import os
import subprocess
import sys

from tests import shops
from tests.service import KEY, running

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# Random names would end nearly every request at a 404.
CONFIG = """
[dictionaries]
items = { values = ["garden-1", "garden-2", "kitchen-3", "cycling-4"] }
users = { values = ["c1", "c2", "c3", "c4"] }
names = { values = ["shelf"] }

[parameters]
"item_id" = { dictionary = "items", probability = 0.6 }
"user_id" = { dictionary = "users", probability = 0.6 }
"name" = { dictionary = "names", probability = 0.7 }
"model" = { dictionary = "names", probability = 0.7 }
"scenario" = { dictionary = "names", probability = 0.9 }
"""


def fuzz(client, folder, *options):
    (folder / "schemathesis.toml").write_text(CONFIG)
    command = [
        *(sys.executable, "-m", "schemathesis.cli", "run", f"http://127.0.0.1:{client.port}/openapi.json"),
        *("--header", f"Authorization: Bearer {KEY}", "--checks", CHECKS, "--phases", "fuzzing"),
        *(
            "--max-examples",
            os.environ.get("FUZZ_EXAMPLES", "12"),
            "--seed",
            os.environ.get("FUZZ_SEED", "1"),
        ),
        *("--suppress-health-check", "all", "--warnings", "off", "--max-redirects", "0"),
        *("--generation-database", "none", "--no-shrink", "--no-color", *options),
    ]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_no_request_gets_a_server_error_or_an_answer_outside_the_schema(settings, tmp_path):
    with running(settings) as client:
        shops.stock(client).train("shelf", "item_knn")
        client.send_ok("PUT", "validity/shelf", {"capacity": 100, "error_rate": 0.01})
        client.send_ok("PUT", "scenarios/shelf", {"options": {"n": 3}})
    # With no worker, the jobs that it asks for cost nothing.
    with running(settings.model_copy(update={"max_queued_jobs": 10_000}), worker=False) as client:
        fuzz(client, tmp_path)
