"""Compiles or loads the kernels of reads and writes before the first request, on a scratch shop."""

from app.records import Kind, now
from app.serving import pipeline
from app.serving.bestsellers import Bestsellers
from app.serving.options import RecommendationRequest
from app.serving.registry import AUTO, Served
from app.serving.view import View
from app.state import rows
from app.state.live import LiveState
from app.storage.bulk import Columns
from app.storage.changes import Change


def warm_up() -> None:
    columns: Columns = {
        "time": [now()] * 2,
        "user_number": [0, 1],
        "item_number": [0, 1],
        "kind": [Kind.PURCHASE] * 2,
    }
    events, state = rows.as_events(columns), LiveState()
    rows.fingerprints(events, columns, None)
    variants = [(item, {"group_id": "g"}) for item in (1, 2)]
    state.apply(Change(1, new_users=["a", "b"], new_items=["a", "b", "c"], documents=variants, events=events))
    pipeline.recommend(View(state, Served(AUTO), Bestsellers(), now()), RecommendationRequest(user_id="a"))
