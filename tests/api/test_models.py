import shutil

from tests.service import eventually, running, working
from tests.shops import aisle_of, stock


def served(client, model="popular"):
    return client.read("recommendations", model=model)["version"]


def test_versions_roll_back_and_forward(either_client):
    client = either_client
    client.buy("ann", "old")
    client.train("popular", half_life_days=3)
    client.buy("bob", "new")
    client.buy("cat", "new")
    assert client.finished(client.write("models/popular/train"))["result"]["version"] == 2
    assert (served(client), client.listed(model="popular")[0]) == (2, "new")
    model = client.write("models/popular/activate", {"version": 1})
    assert (served(client), client.listed(model="popular")[0], model["pinned"]) == (1, "old", True)
    assert [version["params"] for version in model["versions"]] == [{"half_life_days": 3}] * 2
    assert client.post("/v1/models/popular/activate", json={"version": 3}).status_code == 404
    client.send_ok("DELETE", "models/popular")
    assert [model["name"] for model in client.read("models")["models"]] == ["auto"]
    assert client.get("/v1/recommendations?model=popular").status_code == 404
    assert client.delete("/v1/models/auto").status_code == 409


def test_bad_training_request_is_refused_at_once(client):
    for body, field in (
        ({}, "algorithm"),
        ({"algorithm": "magic"}, "algorithm"),
        ({"algorithm": "implicit_als", "params": {"factors": 0}}, "params.factors"),
        ({"algorithm": "implicit_als", "params": {"factor": 8}}, "params.factor"),
    ):
        problem = client.post("/v1/models/mine/train", json=body).json()
        assert (problem["status"], problem["field"]) == (422, field)
    assert client.read("jobs")["jobs"] == []


def test_old_versions_and_their_files_are_dropped(settings):
    with running(settings.model_copy(update={"keep_versions": 2})) as client:
        for _ in range(4):
            client.train("popular")
        assert [version["version"] for version in client.read("models/popular")["versions"]] == [4, 3]
        eventually(lambda: len(list(settings.data_dir.glob("store/*/model-*"))) == 2)


def test_service_trains_by_itself_and_never_undoes_a_roll_back(settings):
    with running(settings.model_copy(update={"auto_train": True, "training_share": 1})) as client:
        stock(client)
        eventually(lambda: served(client, "auto"))
        assert {aisle_of(item) for item in client.listed(user_id="c0", n=5)} == {"garden"}
        client.train()
        client.write("models/auto/activate", {"version": 1})
        count = len(client.read("models/auto")["versions"])
        client.buy("ann", "garden-1")
        versions = eventually(lambda: len(found := client.read("models/auto")["versions"]) > count and found)
        assert (versions[0]["automatic"], versions[0]["activated"], served(client, "auto")) == (
            True,
            False,
            1,
        )


def test_queued_job_can_be_cancelled_and_the_queue_is_bounded(settings):
    with running(settings.model_copy(update={"max_queued_jobs": 2}), worker=False) as client:
        first, second = (client.write("models/popular/train") for _ in range(2))
        refused = client.post("/v1/models/popular/train")
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert client.write(f"jobs/{first['job_id']}/cancel")["status"] == "cancelled"
        with working(settings):
            assert client.finished(second)["result"]["version"] == 1
        assert [job["status"] for job in client.read("jobs")["jobs"]] == ["succeeded", "cancelled"]


def test_running_job_shows_progress_and_stops_when_cancelled(client):
    client.write(
        "events", [{"user_id": n % 3000, "item_id": n * n % 2999, "type": "view"} for n in range(10_000)]
    )
    endless = {
        "algorithm": "implicit_als",
        "params": {"factors": 128, "iterations": 1000, "tolerance": 0, "ensemble": 5},
    }
    job = client.write("models/slow/train", endless)
    eventually(lambda: client.read(f"jobs/{job['job_id']}")["progress"] > 0)
    assert client.write(f"jobs/{job['job_id']}/cancel")["status"] == "cancelled"
    assert client.train("popular")["version"] == 1
    assert client.read("models/slow")["versions"] == []


def test_deleted_model_store_is_rebuilt(settings):
    with running(settings) as client:
        stock(client).train("item_knn")
        before = client.listed(user_id="c0", model="item_knn")
    shutil.rmtree(settings.data_dir / "store")
    with running(settings, worker=False) as client:
        assert "Version 1 of item_knn is not served" in client.read("stats")["warnings"][0]
        assert len(client.listed(user_id="c0", model="item_knn")) == 10
        with working(settings):
            eventually(lambda: served(client, "item_knn") == 2)
        assert client.listed(user_id="c0", model="item_knn") == before
