"""What a caller may ask of an item list."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from app.algorithms.popular import Measure
from app.records import Id, Line, Name
from app.serving.cursors import LONGEST_CURSOR
from app.serving.filters import Condition, FieldName, Filter, Strict
from app.state.fields import ALWAYS_THERE, LONG_FIELDS

MOST_NAMED_ITEMS = 10_000
MOST_BOOSTS, MOST_PINS, MOST_CAPS, MOST_FIELDS, MOST_CATEGORIES = 20, 100, 10, 100, 1000


class Boost(Strict):
    filter: Filter
    factor: float = Field(
        ge=1e-6, le=1e6, description="Divides a matching item's place: 2 moves the tenth to about fifth."
    )


class Pin(Strict):
    item_id: Id
    position: int | None = Field(
        None, ge=1, le=MOST_NAMED_ITEMS, description="From 1, across pages. By default the first free one."
    )


def _can_be_capped(field: str) -> str:
    if field in LONG_FIELDS or field in ALWAYS_THERE:
        raise ValueError("Cap an attribute, categories or title")
    return field


class Diversity(Strict):
    strength: float = Field(0, ge=0, le=1, description="How far items like those above them are moved down.")
    max_per: dict[Annotated[FieldName, AfterValidator(_can_be_capped)], Annotated[int, Field(ge=1)]] = Field(
        default_factory=dict,
        max_length=MOST_CAPS,
        description='The most items on a page with one value of a field, as in {"brand": 2}.',
    )


def _short_for(model: type[Strict], short: Any, field: str) -> BeforeValidator:
    """Lets a bare value stand for an object with that one field."""
    return BeforeValidator(
        lambda given: given if isinstance(given, dict | model) else {field: given},
        json_schema_input_type=short | model,
    )


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


def _split_at_commas(given: Any) -> Any:
    names = _listed(given)
    if isinstance(names, list) and len(names) <= MOST_FIELDS and all(isinstance(name, str) for name in names):
        return ",".join(names).split(",", MOST_FIELDS) if names else names
    return names


ItemIds = Annotated[tuple[Id, ...], Field(max_length=MOST_NAMED_ITEMS)]
Boosts = Annotated[tuple[Boost, ...], Field(max_length=MOST_BOOSTS)]
Pins = Annotated[tuple[Annotated[Pin, _short_for(Pin, Id, "item_id")], ...], Field(max_length=MOST_PINS)]
DiversityOrStrength = Annotated[
    Diversity, _short_for(Diversity, Annotated[float, Field(ge=0, le=1)], "strength")
]


class Shaping(Strict):
    """The options that a scenario can store."""

    n: int = Field(10, ge=1, description="How many items.")
    model: Name = Field("auto", description="The model that ranks.")
    repeats: bool = Field(False, description="Lets bought items back in.")
    category: Annotated[tuple[Line, ...], Field(max_length=MOST_CATEGORIES), BeforeValidator(_listed)] = (
        Field((), description="Only items in one of these categories.")
    )
    filter: Filter | None = Field(None, description="Only items for which this holds.")
    exclude: ItemIds = Field((), description="Items to leave out, with their variants.")
    boosts: Boosts = Field((), description="Moves matching items up or down.")
    pins: Pins = Field((), description="Items at fixed places, if they qualify for the list.")
    diversity: DiversityOrStrength | None = Field(None, description="A strength from 0 to 1, or caps.")
    popularity: float = Field(
        0, ge=-1, le=1, description="Below 0 favours the long tail; above, bestsellers."
    )
    fields: Annotated[
        tuple[FieldName, ...], Field(max_length=MOST_FIELDS), BeforeValidator(_split_at_commas)
    ] = Field((), description="Fields or attributes to return with each item.")

    def filters(self) -> list[Condition]:
        return [*([self.filter] if self.filter else ()), *(boost.filter for boost in self.boosts)]

    def named_fields(self) -> set[str]:
        """Every field that these options show or read."""
        names = {*self.fields, *(self.diversity.max_per if self.diversity else ())}
        return names.union(
            ["categories"] if self.category else (), *(f.named_fields() for f in self.filters())
        )


class ListOptions(Shaping):
    user_id: Id | None = Field(
        None, description="The customer. What they bought, rated or disliked is left out."
    )
    candidates: tuple[Id, ...] | None = Field(
        None, max_length=MOST_NAMED_ITEMS, description="Only these items, such as a search result."
    )
    explain: bool = Field(False, description="Adds the reasons for each item.")
    cursor: Annotated[str, StringConstraints(max_length=LONGEST_CURSOR)] | None = Field(
        None, description="The `next_cursor` of the page before."
    )
    scenario: Name | None = Field(None, description="Stored options, which the request's own refine.")

    @property
    def own_items(self) -> Sequence[str]:
        """The items that the list is about. The last is the one being viewed."""
        return ()


class RecommendationRequest(ListOptions):
    item_ids: ItemIds = Field((), description="A cart or a visit, oldest first.")

    @property
    def own_items(self) -> Sequence[str]:
        return self.item_ids


class BoughtTogetherRequest(RecommendationRequest):
    item_ids: ItemIds = Field(min_length=1, description="One item, or a cart.")


class SimilarItemsRequest(ListOptions):
    item_id: Id = Field(description="The item being viewed.")

    @property
    def own_items(self) -> Sequence[str]:
        return (self.item_id,)


class PopularRequest(ListOptions):
    by: Measure = Field("bestselling", description="What to rank by.")
