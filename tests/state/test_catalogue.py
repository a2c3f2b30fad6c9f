import pytest

from app.state.catalogue import Catalogue

MUG = {"title": "Mug", "attributes": {"stock": 3, "on_sale": False, "brand": "Acme"}}


@pytest.mark.parametrize(
    ("fields", "attributes", "matters"),
    [
        ({"available": False}, {"stock": 0, "on_sale": True}, False),
        ({"title": "Cup"}, {}, True),
        ({"group_id": "mugs"}, {}, True),
        ({}, {"brand": "Other"}, True),
        ({}, {"price": 4}, True),
    ],
)
def test_models_hear_of_new_words_and_not_of_stock_levels(fields, attributes, matters):
    catalogue = Catalogue()
    catalogue.add(["mug"])
    assert catalogue.put(0, MUG, 1)
    assert catalogue.put(0, MUG | fields | {"attributes": MUG["attributes"] | attributes}, 2) == matters


def test_change_that_arrives_while_a_field_is_being_indexed_is_not_lost():
    catalogue = Catalogue()
    catalogue.add(["mug", "pot"])
    catalogue.put(0, MUG, 1)

    def interrupted(documents):
        yield next(documents)
        catalogue.add(["pan"])
        for item, document in enumerate([{}, MUG, MUG]):
            catalogue.put(item, document, 2)
        yield from documents

    catalogue.fields.index(["brand"], lambda: interrupted(catalogue.documents()))
    assert catalogue.fields.column("brand").among(["Acme"], 3).tolist() == [False, True, True]
