"""Reading and changing what a shop's events and ratings mean."""

from dataclasses import replace
from typing import Annotated, TypedDict

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from app.errors import InvalidInputError
from app.records import Number
from app.shop.shop import Shop
from app.state.editing import set_config

TypeName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{0,63}$")]
Weight = Annotated[float, Field(strict=True, ge=-100, le=100)]


class ShopConfig(TypedDict):
    event_types: dict[str, float]
    rating_scale: list[float]
    like_threshold: float
    # Which of the last two follow from the data, because they are not set.
    inferred: list[str]


class ConfigPatch(BaseModel):
    """Fields left out stay as they are. Null has the scale or the threshold inferred again."""

    model_config = ConfigDict(extra="forbid")

    event_types: dict[TypeName, Weight] = Field(
        {},
        description="Weights by type, where a purchase is 1. A new name adds a type; 0 leaves a type unused.",
    )
    rating_scale: Annotated[list[Number], Field(min_length=2, max_length=2)] | None = None
    like_threshold: Number | None = None


def get(shop: Shop) -> ShopConfig:
    config, feedback = shop.state.config, shop.state.feedback
    return {
        "event_types": config.event_types,
        "rating_scale": [feedback.lowest_rating, feedback.highest_rating],
        "like_threshold": feedback.like_threshold,
        "inferred": [name for name in ("rating_scale", "like_threshold") if getattr(config, name) is None],
    }


def patch(shop: Shop, changes: ConfigPatch) -> ShopConfig:
    with shop.replica.write() as draft:
        config = draft.state.config.with_weights(changes.event_types)
        config = replace(config, **changes.model_dump(exclude_unset=True, exclude={"event_types"}))
        if scale := config.rating_scale:
            if scale[0] >= scale[1]:
                raise InvalidInputError("Give the lowest rating first, as in [1, 5].", field="rating_scale")
            if config.like_threshold is not None and not scale[0] <= config.like_threshold <= scale[1]:
                raise InvalidInputError(
                    "like_threshold must lie on the rating scale.", field="like_threshold"
                )
        set_config(draft, config)
    return get(shop)
