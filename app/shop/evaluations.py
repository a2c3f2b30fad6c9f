"""Asking for an evaluation."""

from collections import Counter

from app.errors import InvalidInputError
from app.jobs.queue import submit
from app.jobs.trials import Contender, EvaluationRequest
from app.shop.models import recipe_for
from app.shop.paging import check_length
from app.shop.shop import Shop
from app.storage import models
from app.storage.jobs import Job


def request_evaluation(shop: Shop, request: EvaluationRequest, *, claimed: bool = False) -> Job:
    """Every name is looked up now, so that a mistake is refused at once and the job says what it compared."""
    check_length(shop.settings, request.n, "n")
    with shop.replica.write() as draft:
        config, known = draft.state.config, models.all_models(draft.connection)
        positive = ["rating", *(name for name, weight in config.event_types.items() if weight > 0)]
        for name in set(request.event_types or ()) - set(positive):
            raise InvalidInputError(
                f"{name!r} is no sign of interest in this shop. Choose among: {', '.join(positive)}.",
                field="event_types",
            )
        contenders, uses = [], Counter[str]()
        for row, given in enumerate(request.models):
            name = given.name or given.algorithm or "model"
            try:
                recipe = recipe_for(name, known.get(given.name or ""), given.algorithm, given.params)
            except InvalidInputError as error:
                raise InvalidInputError(error.detail, field=f"models.{row}.{error.field}") from None
            uses[name] += 1
            label = name if uses[name] == 1 else f"{name[:60]}-{uses[name]}"
            contenders.append(Contender(name=label, algorithm=recipe.algorithm, params=recipe.params))
        filled = request.model_copy(update={"models": contenders}).model_dump(mode="json")
        return submit(draft, shop.settings, "evaluate", filled, claimed=claimed)
