"""What one request sees, and the sources that its items come from."""

from collections.abc import Callable
from typing import NamedTuple

from app.algorithms.kernel import Mask
from app.algorithms.reasons import Explainer
from app.algorithms.selection import Ranking
from app.serving.bestsellers import Bestsellers
from app.serving.effort import LONGEST_ON_LOOP, TooSlowError
from app.serving.registry import Served
from app.state.live import LiveState


class View(NamedTuple):
    """Unless it is `patient`, slow work raises TooSlowError."""

    state: LiveState
    served: Served
    bestsellers: Bestsellers
    now: int
    patient: bool = True

    def afford(self, microseconds: float) -> None:
        if microseconds > LONGEST_ON_LOOP and not self.patient:
            raise TooSlowError


class Source(NamedTuple):
    name: str
    top: Callable[[Mask, int], Ranking]
    explain: Explainer
    # Roughly the microseconds of one call of `top`.
    effort: float = 0
    is_fallback: bool = False


# An item (the variant that is shown), its product, its score and where it came from.
Entry = tuple[int, int, float, Source]
