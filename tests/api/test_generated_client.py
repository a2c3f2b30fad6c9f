from aiopenapi3 import OpenAPI

from tests.service import KEY


def test_client_generated_from_the_openapi_document_records_and_recommends(client):
    api = OpenAPI.load_sync(f"{client.base_url}/openapi.json")
    api.authenticate(bearer=KEY)
    bought = [("ann", "tent"), ("ann", "stove"), ("bob", "tent")]
    events = [{"user_id": user, "item_id": item, "type": "purchase"} for user, item in bought]
    for event in events:
        assert api._.record_events(data=event).accepted == 1
    listed = api._.get_recommendations(parameters={"user_id": "bob"})
    assert [item.item_id for item in listed.items] == ["stove"]
    assert api._.get_stats().events == 3
