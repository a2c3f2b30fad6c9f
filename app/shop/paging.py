"""Pages of long listings."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from app.errors import InvalidInputError
from app.settings import Settings


class Page(BaseModel):
    model_config = ConfigDict(extra="forbid")

    limit: int = Field(100, ge=1, description="The most entries on this page.")
    cursor: Annotated[str, StringConstraints(pattern=r"^[-_0-9a-f]{1,48}$")] | None = Field(
        None, description="The `next_cursor` of the page before."
    )

    def numbers(self, count: int) -> tuple[int, ...] | None:
        """The position that the cursor stands for."""
        if self.cursor is None:
            return None
        try:
            position = tuple(int(part, 16) for part in self.cursor.split("_"))
        except ValueError:
            position = ()
        if len(position) != count or max(map(abs, position)) >= 1 << 62:
            raise InvalidInputError(
                "This is not a cursor of this listing. Pass `next_cursor` as it came.", field="cursor"
            )
        return position


def cursor_at(*position: int) -> str:
    return "_".join(f"{part:x}" for part in position)


def check_length(settings: Settings, length: int, field: str) -> None:
    if length > settings.max_n:
        raise InvalidInputError(
            f"Ask for at most {settings.max_n}, and for the rest by `cursor`.", field=field
        )


def take[Entry](
    settings: Settings, page: Page, entries: Callable[[int], Iterable[Entry]], cursor: Callable[[Entry], str]
) -> tuple[list[Entry], str | None]:
    """One page and its next cursor. `entries` is told how many are needed, and may give more."""
    check_length(settings, page.limit, "limit")
    taken = list(islice(entries(page.limit + 1), page.limit + 1))
    return taken[: page.limit], cursor(taken[-2]) if len(taken) > page.limit else None
