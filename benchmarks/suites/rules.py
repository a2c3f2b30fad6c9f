"""Association rules beside mlxtend's FP-growth: the same thresholds, the same rules, the same figures.

nextpick is timed from events to finished rules. The peer is timed for its frequent itemsets alone, from the
ready-made table that it reads faster: its rule step also makes rules with several items on the right.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from mlxtend.frequent_patterns import association_rules, fpgrowth

from app.algorithms.context import Context
from app.algorithms.data import Dataset
from app.algorithms.feedback import Feedback
from app.algorithms.rules import Rules, RulesParams
from app.records import EVENT, GUEST, UNKNOWN_TIME, Kind
from benchmarks import datasets
from benchmarks.report import Options, Row, best_seconds

MAX_LEFT = 10
# Not a ratio of small counts, so that rounding cannot put a rule on different sides of it.
MIN_CONFIDENCE = 0.200001
TARGET = 10

Figures = dict[tuple[frozenset[int], int], list[float]]


def groceries(options: Options) -> pl.DataFrame:
    return pl.read_csv(options.data / "groceries/baskets.csv")


def online_retail(options: Options) -> pl.DataFrame:
    return datasets.online_retail(options).filter(pl.col("quantity") > 0)


CASES = [("Groceries", groceries, (0.01, 0.001)), ("Online Retail", online_retail, (0.02, 0.01))]


def run(options: Options) -> Iterator[Row]:
    for name, load, supports in CASES:
        if options.wants(name):
            lines = load(options).select(pl.col("basket", "item").rank("dense") - 1).sort("basket")
            for support in supports:
                yield from _compare(f"{name}, support {support:.1%}", lines, support)


def _compare(case: str, lines: pl.DataFrame, support: float) -> Iterator[Row]:
    baskets, items = lines["basket"].to_numpy(), lines["item"].to_numpy()
    data, context = _guest_orders(baskets, items), Context()
    params = RulesParams(min_support=support, min_confidence=MIN_CONFIDENCE, max_left=MAX_LEFT)
    ours = {
        (frozenset(left), right): figures
        for left, right, *figures in Rules.fit(data, params, context).rules()
    }
    seconds = best_seconds(partial(Rules.fit, data, params, context))

    held = np.zeros((baskets.max() + 1, items.max() + 1), bool)
    held[baskets, items] = True
    itemsets: list[pd.DataFrame] = []

    def peer(order: str) -> float:
        table = pd.DataFrame(np.asarray(held, order=order), copy=False)
        mine = partial(fpgrowth, table, min_support=support, max_len=MAX_LEFT + 1)
        return best_seconds(lambda: itemsets.append(mine()), repeats=1 if seconds > 0.05 else 3)

    peer_seconds = min(peer("C"), peer("F"))
    ratio = peer_seconds / seconds
    timings = f"{seconds * 1000:.1f} ms", f"mlxtend {peer_seconds * 1000:,.0f} ms"
    yield Row(f"Rules, {case}", *timings, f"{ratio:.0f}×", f"{TARGET}×", ratio >= TARGET)

    theirs = _peer_rules(itemsets[0], len(held))
    agreeing = sum(
        rule in ours and np.allclose(ours[rule], figures, rtol=1e-9) for rule, figures in theirs.items()
    )
    counts = f"{len(ours):,} rules", f"mlxtend {len(theirs):,} rules"
    same = 0 < agreeing == len(ours) == len(theirs)
    yield Row(f"Support, confidence and lift, {case}", *counts, f"{agreeing:,} agree", "all", same)


def _guest_orders(baskets: np.ndarray, items: np.ndarray) -> Dataset:
    events = np.zeros(len(items), EVENT)
    events["user"], events["item"], events["basket"] = GUEST, items, baskets + 1
    events["time"], events["kind"], events["value"] = UNKNOWN_TIME, Kind.PURCHASE, 1
    products = np.arange(items.max() + 1, dtype=np.int32)
    return Dataset(Feedback().interpret(events, products), 0, len(products))


def _peer_rules(itemsets: pd.DataFrame, basket_count: int) -> Figures:
    columns = ["support", "confidence", "lift"]
    rules = association_rules(itemsets, basket_count, min_threshold=MIN_CONFIDENCE, return_metrics=columns)
    rows = rules[["antecedents", "consequents", *columns]].itertuples(index=False)
    return {(left, *right): figures for left, right, *figures in rows if len(right) == 1}
