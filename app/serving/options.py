"""What a caller may ask of an item list."""

from pydantic import BaseModel, ConfigDict, Field

from app.algorithms.popular import Measure
from app.records import Id, Name

MOST_NAMED_ITEMS = 10_000


class ListOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    n: int = Field(10, ge=1, description="How many items.")
    model: Name = Field("auto", description="The model that ranks.")
    user_id: Id | None = Field(
        None, description="The customer. What they bought, rated or disliked is left out."
    )
    repeats: bool = Field(False, description="Lets bought items back in.")
    exclude: tuple[Id, ...] = Field((), max_length=MOST_NAMED_ITEMS, description="Items to leave out.")
    explain: bool = Field(False, description="Adds the reasons for each item.")


class RecommendationRequest(ListOptions):
    item_ids: tuple[Id, ...] = Field(
        (), max_length=MOST_NAMED_ITEMS, description="A cart or a visit, oldest first."
    )


class SimilarItemsRequest(ListOptions):
    item_id: Id = Field(description="The item being viewed.")


class PopularRequest(ListOptions):
    by: Measure = Field("bestselling", description="What to rank by.")
