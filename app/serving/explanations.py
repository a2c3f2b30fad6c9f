"""A model's reasons, under the shop's own ids."""

from typing import Any, NotRequired, TypedDict

from app.algorithms.reasons import Reason, condensed
from app.state.live import LiveState


class Explanation(TypedDict):
    kind: str
    share: float
    item_ids: NotRequired[list[str]]
    user_id: NotRequired[str]
    label: NotRequired[str]
    figures: NotRequired[dict[str, float]]


def explanations(state: LiveState, reasons: list[Reason]) -> list[Explanation]:
    return [_named(state, reason) for reason in condensed(reasons)]


def _named(state: LiveState, reason: Reason) -> Explanation:
    details: Any = {
        "item_ids": [state.catalogue.ids[item] for item in reason.items],
        "user_id": None if reason.user is None else state.customers.ids[reason.user],
        "label": reason.label,
        "figures": {name: float(figure) for name, figure in reason.figures.items()},
    }
    named: Any = {"kind": reason.kind, "share": float(reason.share)} | {k: v for k, v in details.items() if v}
    explanation: Explanation = named
    return explanation
