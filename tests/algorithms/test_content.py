import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from app.algorithms.content import Content, ContentParams
from app.algorithms.context import Context
from app.algorithms.contract import Query
from app.algorithms.data import ItemText
from app.algorithms.packing import pack, unpack
from app.algorithms.terms import passages_of, term_labels
from app.errors import TrainingError
from app.records import Kind
from tests.algorithms.datasets import START, dataset_of


class Catalogue:
    """The text side of a live view, which a test can edit."""

    def __init__(self, texts):
        self.texts = [ItemText(text) if isinstance(text, str) else text for text in texts]
        self.changes, self.reads = [], 0

    @property
    def text_revision(self):
        return len(self.changes)

    def text(self, item):
        self.reads += 1
        return self.texts[item] if item < len(self.texts) else ItemText()

    def texts_changed_since(self, revision):
        return np.array(self.changes[revision:], np.int32)

    def set(self, item, *fields, **named):
        self.texts += [ItemText()] * (item + 1 - len(self.texts))
        self.texts[item] = ItemText(*fields, **named)
        self.changes.append(item)


def fitted(texts, context=None, **params):
    live = Catalogue(texts)
    data = dataset_of([], [], item_count=len(texts), text=live.text)
    return unpack(*pack(Content.fit(data, ContentParams(**params), context or Context()))), live


def having(*items, kinds=None):
    return Query(dataset_of([0] * len(items), items, kinds=kinds).actions, START)


def neighbours(model, live, item):
    allowed = np.arange(len(live.texts)) != item
    return model.similar(item, live, allowed, 10).items.tolist()


def terms(ngrams=2, **fields):
    return set(term_labels(passages_of(ItemText(**fields), ngrams, 2000)).values())


def random_titles(count, seed=0):
    random = np.random.default_rng(seed)
    return [
        " ".join(f"w{word}" for word in random.integers(0, 40, random.integers(1, 9))) for _ in range(count)
    ]


def reference_profiles(titles, fitted_titles):
    def count(title):
        words = title.split()
        return Counter(words + [" ".join(words[start : start + 2]) for start in range(len(words) - 1)])

    frequency = Counter(term for title in fitted_titles for term in count(title))
    documents = [count(title) for title in titles]
    vocabulary = sorted(set().union(*documents))
    idf = [math.log2(len(fitted_titles) / frequency.get(term, 1)) for term in vocabulary]
    weights = (
        np.array([[counts[term] / max(counts.values()) for term in vocabulary] for counts in documents]) * idf
    )
    return weights / np.linalg.norm(weights, axis=1, keepdims=True)


def test_worked_example_term_weighs_one():
    model, live = fitted(["the " * 6 + "kettle " * 3, "kettle", *"abcdef"], ngrams=1)
    (reason,) = model.explainer(having(1), live)(0)
    assert (reason.label, reason.figures["tf_idf"]) == ("kettle", 1.0)


def test_scores_are_cosines_to_the_weighted_mean_of_liked_items():
    titles = random_titles(60)
    model, live = fitted(titles)
    profiles = reference_profiles(titles, titles)
    query = having(3, 7, 7, 9, 99, kinds=[Kind.VIEW, Kind.VIEW, Kind.PURCHASE, Kind.DISLIKE, Kind.CART])
    taste = 0.15 * profiles[3] + profiles[7]
    expected = profiles @ taste / np.linalg.norm(taste)
    assert model.scores(query, live) == pytest.approx(np.where(expected > 0, expected, -np.inf), rel=1e-5)


def test_jaccard_is_shared_terms_over_all_terms():
    model, live = fitted(["a b c", "b c d e", "a", "z"], ngrams=1, similarity="jaccard")
    assert model.scores(having(0), live) == pytest.approx([1, 2 / 5, 1 / 3, -np.inf])


@pytest.mark.parametrize("similarity", ["cosine", "jaccard"])
def test_terms_add_up_to_the_score(similarity):
    model, live = fitted(["red wine glass", "red wine rack", "mug", "lamp"], similarity=similarity)
    live.set(4, "red wine glass decanter")
    for item in (1, 4):
        reasons = model.explainer(having(0, 2), live)(item)
        assert {"red", "wine", "red wine"} <= {reason.label for reason in reasons}
        assert sum(reason.share for reason in reasons) == pytest.approx(
            model.scores(having(0, 2), live)[item]
        )
    assert model.explainer(having(0), live)(3) == model.explainer(having(0), live)(50) == []


def test_case_accents_and_markup_do_not_matter():
    assert terms(title="CRÈME Brûlée, Søren ＸＬ", ngrams=1) == {"creme", "brulee", "soren", "xl"}
    assert terms(description="<p class='x'>Salt &amp; pepper</p>") == {"salt", "pepper"}
    assert terms(title="हिन्दी किताब", ngrams=1) == {"हिन्दी", "किताब"}


def test_malformed_text_is_still_text():
    assert terms(title="a\x00b \ud800 🙂", description=f"&#{'9' * 5000}; <c", ngrams=1) == {
        "a",
        "b",
        "9" * 1998,
    }


def test_unspaced_scripts_match_by_characters_and_pairs():
    assert terms(description="緑茶 USB線") == {"緑", "茶", "緑茶", "usb", "線"}
    model, live = fitted(["有機緑茶ティーバッグ", "静岡県産の緑茶", "自転車用品", "ชาเขียวญี่ปุ่น", "ชาเขียวนม"])
    assert (neighbours(model, live, 0), neighbours(model, live, 3)) == ([1], [4])


def test_categories_and_attributes_are_whole_terms_and_numbers_are_bands():
    attributes = {"brand": "Le Chef", "tags": ["a", "b"], "eco": True, "price": 19.99, "year": 1994, "x": ""}
    assert terms(categories=["Home & Garden"], attributes=attributes) == {
        *("category: home & garden", "brand: le chef", "tags: a", "tags: b", "eco: true"),
        *("price: 10 to 20", "price: 15 to 30", "year: 1990 to 2000", "year: 1985 to 1995"),
    }
    model, live = fitted([ItemText(attributes={"price": price}) for price in (19.99, 20, 18, 900, 0, -1e300)])
    assert neighbours(model, live, 0) == [2, 1]


def test_new_items_match_old_ones_and_each_other_at_once():
    model, live = fitted(["garden spade", "kitchen whisk", "reading lamp"])
    live.set(3, "steel spade")
    live.set(5, "steel kayak")
    assert (neighbours(model, live, 0), set(neighbours(model, live, 3))) == ([3], {0, 5})
    items, closeness = model.edited_scores(having(0), live)
    assert items.tolist() == [3, 5]
    assert closeness == pytest.approx([1 / 3, 0])


def test_text_that_arrives_after_a_fit_with_none_is_used():
    model, live = fitted([])
    live.set(0, "garden spade")
    live.set(1, "garden hose")
    assert neighbours(model, live, 0) == [1]


def test_a_stream_of_edits_read_from_many_threads_ends_at_the_reference():
    titles = random_titles(30)
    model, live = fitted(titles)
    with ThreadPoolExecutor(4) as pool:
        readers = []
        for step, title in enumerate(random_titles(120, seed=1)):
            live.set(step * 7 % 40, title)
            readers.append(pool.submit(model.scores, having(step % 40), live))
            if step % 3 == 0:
                readers[-1].result()
        assert all(reader.result().max(initial=0) < 1.001 for reader in readers)
    profiles = reference_profiles([text.title for text in live.texts], titles)
    assert model.scores(having(5), live).clip(0) == pytest.approx(profiles @ profiles[5], abs=1e-6)


def test_only_changed_items_are_read_and_a_price_within_its_band_changes_nothing():
    model, live = fitted([ItemText(title, attributes={"price": 11}) for title in random_titles(50)])
    live.set(4, live.texts[4].title, attributes={"price": 12})
    live.reads = 0
    assert len(model.edited_scores(having(1), live)[0]) == 0
    model.scores(having(1), live)
    assert live.reads == 1


def test_a_catalogue_of_several_blocks_shares_its_terms():
    model, live = fitted([f"part{item % 4500}" for item in range(5000)])
    assert neighbours(model, live, 7) == [4507]


def test_text_past_the_memory_budget_is_refused():
    with pytest.raises(TrainingError, match="description_length"):
        fitted(random_titles(50), Context(memory_bytes=1000))
