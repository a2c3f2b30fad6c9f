"""A list for every customer, a block at a time, so that memory stays bounded and blocks can be shared out."""

from collections.abc import Iterable, Iterator
from typing import Any

from app.serving import pipeline
from app.serving.options import RecommendationRequest
from app.serving.view import View
from app.state.live import LiveState

ROWS_PER_BLOCK = 20_000


def blocks(state: LiveState, options: RecommendationRequest) -> Iterator[range]:
    users, size = range(len(state.customers.ids)), max(ROWS_PER_BLOCK // options.n, 1)
    return (users[first : first + size] for first in users[::size])


def rows_for(view: View, options: RecommendationRequest, users: Iterable[int]) -> list[dict[str, Any]]:
    """Erased customers and merged visitors have none."""
    customers = view.state.customers
    user_ids = (customers.ids[user] for user in users if customers.is_current(user))
    return [
        {"user_id": user_id, "rank": rank, **item}
        for user_id in user_ids
        for rank, item in enumerate(
            pipeline.recommend(view, options.model_copy(update={"user_id": user_id})), 1
        )
    ]
