import json
from contextlib import closing
from types import SimpleNamespace

import pytest

from app.errors import UnavailableError
from app.shop.keys import NewKey
from app.shop.rates import SLOTS, RateLimitedError, Rates
from app.shop.shop import Shop
from tests.hosts import another_host
from tests.service import KEY, Client, eventually, nextpick, running

SHOP_PAGE = "https://shop.example"


def status(client, key, path="/v1/popular", **headers):
    return client.get(path, headers={"Authorization": f"Bearer {key}", **headers}).status_code


def test_key_is_shown_once_and_stored_only_as_a_digest(client, settings):
    created = [client.write("keys", {"role": role, "name": role}) for role in ("public", "read")]
    assert [status(client, key["key"]) for key in created] == [200, 200]
    listed = client.read("keys")["keys"]
    assert [(key["name"], key["rate_limit"]) for key in listed] == [("public", 20), ("read", None)]
    stored = b"".join(path.read_bytes() for path in settings.data_dir.rglob("*") if path.is_file())
    for secret in (created[0]["key"], created[0]["signing_secret"], created[1]["key"]):
        assert secret not in json.dumps(listed) and secret[-32:].encode() not in stored


def test_revoked_key_fails_at_once_on_its_host_soon_on_others_and_after_a_restart(either_settings):
    settings = either_settings
    with (
        running(settings, worker=False) as one,
        running(settings, worker=False) as sibling,
        running(another_host(settings), worker=False) as far,
    ):
        kept = one.write("keys", {"role": "read"})["key"]
        for _ in range(5):
            created = one.write("keys", {"role": "read"})
            assert status(sibling, created["key"]) == 200
            one.send_ok("DELETE", f"keys/{created['key_id']}")
            assert (status(sibling, created["key"]), status(one, created["key"])) == (401, 401)
        created = one.write("keys", {"role": "read"})
        eventually(lambda: status(far, created["key"]) == 200)
        one.send_ok("DELETE", f"keys/{created['key_id']}")
        eventually(lambda: status(far, created["key"]) == 401)
        assert one.delete(f"/v1/keys/{created['key_id']}").status_code == 404
    with running(settings, worker=False) as again:
        assert (status(again, kept), status(again, created["key"])) == (200, 401)


def test_stored_keys_do_not_count_while_a_change_to_them_cannot_be_read(settings, monkeypatch):
    def outage():
        raise UnavailableError("The database is away.")

    with Shop(settings) as shop:
        key = shop.keys.create(NewKey(role="read"))["key"].encode()
        shop.keys.open()
        shop.keys.create(NewKey(role="read"))
        with monkeypatch.context() as patch:
            patch.setattr(shop.database, "read", outage)
            shop.refresh()
        with pytest.raises(UnavailableError):
            shop.keys.caller(key)
        assert (shop.keys.caller(KEY.encode()).role, shop.is_stale) == ("admin", False)
        shop.keys.refresh()
        assert shop.keys.caller(key).role == "read"


def test_command_makes_and_revokes_keys_of_a_running_server(client, settings):
    options = "--name", "shop front", "--field", "price", "--rate-limit", "7", "--json"
    created = json.loads(nextpick(settings, "keys", "create", "public", *options).stdout)
    assert (created["fields"], created["rate_limit"], status(client, created["key"])) == (["price"], 7, 200)
    listed = nextpick(settings, "keys", "list").stdout
    assert "shop front" in listed and created["key_id"] in listed and created["key"] not in listed
    assert nextpick(settings, "keys", "revoke", created["key_id"]).returncode == 0
    assert status(client, created["key"]) == 401


def test_only_a_public_key_may_travel_in_a_url(client):
    keys = {role: client.write("keys", {"role": role})["key"] for role in ("public", "read", "write")}
    with Client(client.port, None) as browser:
        answers = [browser.get("/v1/popular", params={"key": key}) for key in (*keys.values(), KEY, "", "x")]
    assert [answer.status_code for answer in answers] == [200, 401, 401, 401, 401, 401]


def test_allowance_is_a_burst_and_then_the_rate_shared_by_a_hosts_processes(tmp_path, monkeypatch):
    clock = SimpleNamespace(time=lambda: now)
    monkeypatch.setattr("app.shop.rates.time", clock)

    def admitted(rates, tries, account="a"):
        for count in range(tries):
            try:
                rates.spend(account, 4)
            except RateLimitedError as error:
                return count, error.retry_after
        return tries, None

    with closing(Rates(tmp_path / "rates")) as one, closing(Rates(tmp_path / "rates")) as two:
        now = 1_000_000.0
        assert (admitted(one, 15), admitted(two, 15)) == ((15, None), (5, 1))
        now += 2
        assert admitted(one, 99) == (8, 1)
        one.charge("a", 4, 40)
        assert (admitted(two, 1), admitted(two, 99, "b")) == ((0, 11), (20, 1))
        now -= 86_400
        assert admitted(one, 99) == (20, 1)
    assert (tmp_path / "rates").stat().st_size == 8 * SLOTS


def test_one_visitor_over_the_limit_holds_up_no_other(settings):
    with running(settings.model_copy(update={"proxy_hops": 1}), worker=False) as client:
        public, read = (
            client.write("keys", {"role": r, "rate_limit": 0.1})["key"] for r in ("public", "read")
        )

        def coming_from(addresses, key=public):
            return status(client, key, **{"X-Forwarded-For": addresses})

        assert [coming_from("192.0.2.1"), coming_from("192.0.2.2")] == [200, 200]
        # The client writes the start of the header, and the proxy its end.
        assert [coming_from("192.0.2.3, 192.0.2.1"), coming_from("192.0.2.1:4711")] == [429, 429]
        same_subscriber = ["2001:db8:0:1::1", "[2001:db8:0:1::2]:80", "2001:db8:0:2::1"]
        assert list(map(coming_from, same_subscriber)) == [200, 429, 200]
        assert [coming_from("192.0.2.1", read), coming_from("192.0.2.2", read)] == [200, 429]
        refusal = client.get("/v1/popular", headers={"Authorization": f"Bearer {read}"})
        assert 1 < int(refusal.headers["retry-after"]) <= 10


def test_public_key_is_limited_by_default_whatever_address_a_client_claims(client, caplog, monkeypatch):
    monkeypatch.setattr("app.shop.rates.time", SimpleNamespace(time=lambda: 1000.0))
    key = client.write("keys", {"role": "public"})["key"]
    answers = [status(client, key, **{"X-Forwarded-For": f"192.0.2.{n}"}) for n in range(110)]
    assert answers == [200] * 100 + [429] * 10
    assert caplog.text.count("NEXTPICK_PROXY_HOPS") == 1


def test_only_the_listed_origins_may_call_from_a_page(settings):
    origins = {"cors_origins": f"{SHOP_PAGE}/, https://other.example"}
    with (
        running(settings.model_copy(update=origins), worker=False) as client,
        Client(client.port, None) as page,
    ):
        key = client.write("keys", {"role": "public"})["key"]
        asking = {
            "Access-Control-Request-Method": "POST",
            "Access-Control-Request-Headers": "authorization,content-type",
        }
        for origin, allowed in ((SHOP_PAGE, SHOP_PAGE), ("https://evil.example", None), ("null", None)):
            preflight = page.options("/v1/events", headers={"Origin": origin, **asking})
            answer = page.get("/v1/popular", params={"key": key}, headers={"Origin": origin})
            refusal = page.get("/v1/stats", headers={"Origin": origin})
            for response in (preflight, answer, refusal):
                assert response.headers.get("access-control-allow-origin") == allowed
            assert (preflight.is_success, answer.status_code) == ((True, 200) if allowed else (False, 403))
        assert (
            "access-control-allow-origin" not in page.get("/console", headers={"Origin": SHOP_PAGE}).headers
        )


def test_by_default_only_pages_of_the_same_origin_may_use_a_public_key(client):
    key = client.write("keys", {"role": "public"})["key"]
    assert status(client, key, Origin=SHOP_PAGE) == 403
    assert status(client, key, Origin=SHOP_PAGE, **{"Sec-Fetch-Site": "same-origin"}) == 200
