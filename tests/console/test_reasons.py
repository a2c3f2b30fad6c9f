from app.console.reasons import SHOWN_REASONS, headline, shortened

AGE = {"kind": "signal", "label": "item_age", "share": 9}
POPULAR = {"kind": "signal", "label": "popular", "share": 2}


def bought(share):
    return {"kind": "item", "item_ids": ["kettle"], "share": share}


def test_an_item_is_the_headline_only_if_it_counted_for_something():
    assert headline([AGE, POPULAR, bought(1)]) == bought(1)
    assert headline([AGE, POPULAR, bought(0.01)]) == POPULAR
    assert headline([bought(-3), {"kind": "baseline", "share": 4}])["kind"] == "baseline"


def test_a_long_explanation_is_shortened_to_the_same_sum():
    shown = shortened([bought(share) for share in range(20, 0, -1)])
    assert (len(shown), sum(part["share"] for part in shown)) == (SHOWN_REASONS, 210)
