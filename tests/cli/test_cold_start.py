import json

from tests.service import nextpick


def test_process_whose_first_events_come_from_a_snapshot_answers(settings, tmp_path):
    """numba types an array by the first of its kind that a process meets, so this needs new processes."""
    settings = settings.model_copy(update={"compact_after": 1})
    (tmp_path / "orders.csv").write_text("user,item\nann,tea\nann,cup\nbob,tea\n")
    assert nextpick(settings, "import", "events", tmp_path / "orders.csv").returncode == 0
    assert list(settings.data_dir.glob("store/*/snapshot-*"))
    answered = nextpick(settings, "recommend", "bob", "--json")
    assert answered.stderr == ""
    assert [item["item_id"] for item in json.loads(answered.stdout)["items"]] == ["cup"]
