"""The shape of a filter: JSON conditions on items' fields, joined by and, or and not."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StringConstraints,
    model_validator,
)

from app.records import Line, Number, WholeNumber, one_fault
from app.state.fields import ALWAYS_THERE, LONG_FIELDS

MOST_CONDITIONS = 100
MOST_VALUES = 10_000
ORDERINGS = ("lt", "lte", "gt", "gte")
OPERATORS = ("eq", "ne", *ORDERINGS, "in_", "exists")
_JOINS = frozenset({"and_", "or_", "not_"})
_EXAMPLE = '{"field": "price", "lt": 20}'

FieldName = Annotated[str, StringConstraints(min_length=1, max_length=300)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, serialize_by_alias=True)


class Viewed(Strict):
    """A value of the item being viewed, which is the request's last `item_id`."""

    viewed: FieldName
    times: Number | None = Field(None, description="Multiplies a number: 1.2 is a fifth more.")


Value = StrictBool | WholeNumber | StrictFloat | Line
Operand = Annotated[Value | Viewed, one_fault('Give text, a number, true, false or {"viewed": FIELD}')]
Bound = Annotated[
    WholeNumber | StrictFloat | Line | Viewed, one_fault('Give a number, text or {"viewed": FIELD}')
]
Choices = Annotated[
    Annotated[tuple[Value, ...], Field(max_length=MOST_VALUES)] | Viewed,
    one_fault(f'Give a list of up to {MOST_VALUES:,} values, or {{"viewed": FIELD}}'),
]


class Condition(Strict):
    """Either `field` with operators, all of which must hold, or one of `and`, `or` and `not`."""

    field: FieldName | None = None
    eq: Operand | None = Field(None, description="For a list of text: it has this member.")
    ne: Operand | None = Field(None, description="The opposite of `eq`, so it holds without the field.")
    lt: Bound | None = None
    lte: Bound | None = None
    gt: Bound | None = None
    gte: Bound | None = None
    in_: Choices | None = Field(None, alias="in")
    exists: StrictBool | None = None
    and_: tuple[Condition, ...] | None = Field(None, alias="and")
    or_: tuple[Condition, ...] | None = Field(None, alias="or")
    not_: Condition | None = Field(None, alias="not")

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        given = self.model_fields_set
        if any(getattr(self, name) is None for name in given):
            raise ValueError('A filter takes no null. To find items without a field, use "exists": false')
        is_join = len(given) == 1 and given <= _JOINS
        if not is_join and (self.field is None or len(given) < 2 or given & _JOINS):
            raise ValueError(
                f'Give a field with an operator, as in {_EXAMPLE}, or one of "and", "or" and "not"'
            )
        if self.field in LONG_FIELDS and given != {"field", "exists"}:
            raise ValueError(f"{self.field} can be tested only with exists")
        if self.field in ALWAYS_THERE and not given.isdisjoint(ORDERINGS):
            raise ValueError(f"{self.field} has no order. Use eq, ne or in")
        return self

    @property
    def parts(self) -> tuple[Condition, ...]:
        return self.and_ or self.or_ or ((self.not_,) if self.not_ else ())

    @property
    def depth(self) -> int:
        return 1 if self.field else 1 + max([part.depth for part in self.parts], default=0)

    def tests(self) -> list[tuple[str, Any]]:
        """This condition's own operators, with their operands."""
        return [(name, getattr(self, name)) for name in self.model_fields_set if name in OPERATORS]

    def leaves(self) -> Iterator[Condition]:
        if self.field is not None:
            yield self
        for part in self.parts:
            yield from part.leaves()

    def named_fields(self) -> set[str]:
        names = set()
        for leaf in self.leaves():
            names.add(str(leaf.field))
            names.update(operand.viewed for _, operand in leaf.tests() if isinstance(operand, Viewed))
        return names


def _counted(given: Any) -> Any:
    """Refuses an outsized filter before any time is spent on checking it."""
    conditions = [given]
    for condition in conditions:
        if isinstance(condition, dict):
            for join in ("and", "or", "not"):
                if (parts := condition.get(join)) is not None:
                    conditions.extend(parts if isinstance(parts, list | tuple) else [parts])
            if len(conditions) > MOST_CONDITIONS:
                raise ValueError(
                    f"A filter may have {MOST_CONDITIONS} conditions. Nest less deeply, and list values with `in`"
                )
    return given


Filter = Annotated[Condition, BeforeValidator(_counted)]
