import logging
import math
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import SecretStr

from app.errors import ConflictError
from app.shop.shop import Shop
from app.storage import validity
from app.validity.filters import LogFilter
from tests.hosts import another_host
from tests.service import nextpick, running

GROWING = {"capacity": 1000, "error_rate": 0.01}
CARD = "4111111111111111"


def codes(prefix, count):
    return [f"{prefix}-{n}" for n in range(count)]


def make(client, shape=GROWING, values=(), name="coupons"):
    client.send_ok("PUT", f"validity/{name}", shape)
    return client.write(f"validity/{name}/add", {"values": list(values)})


def check(client, values, name="coupons", **options):
    return client.write(f"validity/{name}/check", {"values": values, **options})["valid"]


@pytest.fixture
def shared(either_settings):
    return either_settings.model_copy(update={"secret": SecretStr("the shop's secret")})


def test_values_are_added_checked_and_removed_exactly(either_client):
    client = either_client
    # So small that the filter says "maybe" to everything.
    assert make(client, {"bits": 1, "hashes": 1}, ["a", "é/ü", 7, "a"]) == {"accepted": 3, "duplicates": 1}
    asked = ["a", "A", "é/ü", "7", "07", "a"]
    assert check(client, asked) == [True, False, True, True, False, True]
    assert check(client, asked, confirm=False) == [True] * 6
    assert client.write("validity/coupons/remove", {"values": ["a", "b"]}) == {"accepted": 1, "duplicates": 1}
    assert check(client, ["a", 7]) == [False, True]
    assert client.write("validity/coupons/add", {"values": ["a", "7"]}) == {"accepted": 1, "duplicates": 1}
    assert (check(client, ["a"]), check(client, [])) == ([True], [])
    make(client, name="cards")
    assert check(client, ["a"], "cards") == [False]
    counts = {each["name"]: each["count"] for each in client.read("validity")["sets"]}
    assert counts == {"users": 0, "items": 0, "cards": 0, "coupons": 3}


@pytest.mark.parametrize(("hashes", "expected"), [(1, 0.1175), (2, 0.0489), (6, 0.0216)])
def test_false_positives_agree_with_the_formula(client, hashes, expected):
    assert (1 - math.exp(-hashes / 8)) ** hashes == pytest.approx(expected, abs=1e-4)
    make(client, {"bits": 80_000, "hashes": hashes}, codes("in", 10_000))
    strangers = [codes(f"out{part}", 10_000) for part in range(5)]
    measured = sum(sum(check(client, part, confirm=False)) for part in strangers) / 50_000
    # Each set has a random key. Five standard deviations, of the sample and of the bits that were set.
    assert measured == pytest.approx(expected, abs=5 * math.sqrt(expected / 50_000) + 0.02 * expected)
    facts = client.read("validity/coupons")
    assert (facts["bits"], facts["hashes"], facts["count"]) == (80_000, hashes, 10_000)
    assert facts["false_positive_rate"] == pytest.approx(expected, rel=0.08)
    assert facts["estimated_count"] == pytest.approx(10_000, rel=0.02)
    assert all(check(client, codes("in", 10_000), confirm=False))
    assert not any(check(client, strangers[0]))


def test_set_grows_past_its_capacity_and_keeps_its_values_when_reshaped(client):
    make(client, {"capacity": 100, "error_rate": 0.01}, codes("in", 10_000))
    assert all(check(client, codes("in", 10_000), confirm=False))
    assert sum(check(client, codes("out", 10_000), confirm=False)) < 150
    facts = client.send_ok("PUT", "validity/coupons", {"bits": 999_983, "hashes": 3})
    assert (facts["bits"], facts["count"]) == (999_983, 10_000)
    assert all(check(client, codes("in", 10_000), confirm=False))


def test_hosts_and_restarts_give_the_same_answers_at_once(shared):
    asked = codes("out", 3000)
    with running(shared, worker=False) as one, running(another_host(shared), worker=False) as two:
        make(one, {"capacity": 50, "error_rate": 0.2})
        for part in range(8):
            writer, reader = (one, two) if part % 3 else (two, one)
            writer.write("validity/coupons/add", {"values": codes(part, 700)})
            assert all(check(reader, codes(part, 700), confirm=False))
        for part in range(3):
            one.write("validity/coupons/remove", {"values": codes(part, 700)})
            assert not any(check(two, codes(part, 700)))
        two.write("validity/coupons/add", {"values": ["last"]})
        answers, facts = check(one, asked, confirm=False), one.read("validity/coupons")
        assert any(answers)
        assert (check(two, asked, confirm=False), two.read("validity/coupons")) == (answers, facts)
        # The removed values have left the filter, but for the last 700.
        assert facts["count"] == 3501 and facts["estimated_count"] < 4500
    with running(shared, worker=False) as again:
        assert (check(again, asked, confirm=False), again.read("validity/coupons")) == (answers, facts)
        assert all(check(again, [*codes(3, 700), *codes(7, 700), "last"]))


def test_set_made_again_is_empty_everywhere_and_nothing_of_the_old_one_is_left(shared, monkeypatch):
    monkeypatch.setattr(validity, "DIGESTS_AT_ONCE", 30)
    with running(shared, worker=False) as client, Shop(another_host(shared)) as other:
        make(client, values=codes("old", 100))
        assert other.validity.check("coupons", ["old-1"]).tolist() == [True]
        assert client.send_ok("DELETE", "validity/coupons") == {"deleted": 1}
        assert client.get("/v1/validity/coupons").status_code == 404
        with other.database.read() as connection:
            for table in (validity.sets, validity.members, validity.log):
                assert connection.execute(table.select()).all() == []
        make(client, values=["new"])
        assert other.validity.check("coupons", ["old-1", "new"], confirm=False).tolist() == [False, True]


def test_no_false_no_while_others_add_remove_and_rewrite_the_log(shared, monkeypatch):
    monkeypatch.setattr("app.shop.validity.MOST_SMALL_ENTRIES", 5)
    with Shop(shared) as one, Shop(another_host(shared)) as two:
        one.validity.put("coupons", GROWING)

        def work(thread):
            writer, reader = (one, two) if thread % 2 else (two, one)
            for value in codes(thread, 20):
                writer.validity.add("coupons", [value, f"{value}-used"])
                writer.validity.remove("coupons", [f"{value}-used"])
                assert reader.validity.check("coupons", [value, f"{value}-used"]).tolist() == [True, False]

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
            redeemed = pool.map(
                lambda shop: shop.validity.remove("coupons", ["0-0"]).accepted, [one, two] * 4
            )
            assert sum(redeemed) == 1
    with Shop(shared) as again:
        assert again.validity.check("coupons", [v for t in range(4) for v in codes(t, 20)]).sum() == 79
        with again.database.read() as connection:
            assert len(connection.execute(validity.log.select()).all()) < 15


def test_rebuild_that_breaks_off_leaves_no_false_no_for_a_check_already_under_way(settings, monkeypatch):
    def broken(*_, **__):
        raise ConnectionError

    with Shop(settings) as shop:
        shop.validity.put("coupons", GROWING)
        shop.validity.add("coupons", ["kept"])
        with shop.database.read() as connection:
            head = validity.head(connection, "coupons")
            followed = LogFilter(head, bytes(16))
            (digests,) = validity.logged(connection, head, after=None)
            followed.as_of(connection, head)
            monkeypatch.setattr(validity, "logged", broken)
            with pytest.raises(ConnectionError):
                followed.as_of(connection, head._replace(generation=head.generation + 1))
            assert followed.as_of(connection, head).contains(digests).all()


def test_set_past_the_limit_is_refused(client, monkeypatch):
    monkeypatch.setattr("app.shop.validity.MOST_SETS", 1)
    assert (
        client.send_ok("PUT", "validity/coupons", {"capacity": 1e4, "error_rate": 0.1})["capacity"] == 10_000
    )
    assert client.put("/v1/validity/cards", json=GROWING).status_code == 409
    assert client.put("/v1/validity/coupons", json=GROWING).status_code == 200


def test_check_is_unavailable_rather_than_wrong_without_the_database(settings, cluster):
    with running(
        settings.model_copy(update={"database_url": SecretStr(cluster.new_database())}), worker=False
    ) as client:
        make(client, values=["a"])
        cluster.stop()
        try:
            for name in ("coupons", "users"):
                for confirm in (True, False):
                    response = client.post(
                        f"/v1/validity/{name}/check", json={"values": ["b"], "confirm": confirm}
                    )
                    assert (response.status_code, response.headers["retry-after"]) == (503, "1")
        finally:
            cluster.start()


def test_users_and_items_follow_the_data_of_every_host(shared):
    with running(shared, worker=False) as one, running(another_host(shared), worker=False) as two:
        assert check(two, ["ann"], "users", confirm=False) == [False]
        one.buy("ann", "mug", "pot")
        one.buy("bob", "mug")
        for confirm in (True, False):
            assert check(two, ["ann", "bob", "mug"], "users", confirm=confirm) == [True, True, False]
            assert check(two, ["mug", "pot", "ann"], "items", confirm=confirm) == [True, True, False]
        one.send_ok("DELETE", "users/ann")
        one.send_ok("DELETE", "items/pot")
        for confirm in (True, False):
            assert check(two, ["ann", "bob"], "users", confirm=confirm) == [False, True]
        assert check(two, ["mug", "pot"], "items") == [True, False]
        assert [two.read(f"validity/{name}")["count"] for name in ("users", "items")] == [1, 1]
        refused = [
            one.put("/v1/validity/users", json=GROWING),
            one.post("/v1/validity/items/add", json={"values": ["x"]}),
            one.delete("/v1/validity/users"),
        ]
        assert [response.status_code for response in refused] == [409] * 3


def test_value_reaches_no_error_log_or_file(settings, caplog):
    caplog.set_level(logging.DEBUG, "app")
    bad_bodies = [
        {"values": CARD},
        {"values": [CARD + "\n"]},
        {"values": [{CARD: CARD}]},
        {"values": [CARD], "confirm": CARD},
        {"values": [], CARD: True},
        {"values": [CARD] * 10_001},
        [CARD],
        CARD,
    ]
    with running(settings, worker=False) as client:
        make(client, values=[CARD])
        responses = [client.post("/v1/validity/nothing/check", json={"values": [CARD]})]
        for verb in ("add", "remove", "check"):
            responses += [client.post(f"/v1/validity/coupons/{verb}", json=body) for body in bad_bodies]
            responses.append(client.post(f"/v1/validity/coupons/{verb}", content=f'{{"values": ["{CARD}"'))
        assert all(response.is_client_error and CARD not in response.text for response in responses)
        assert check(client, [CARD]) == [True]
        secret = (settings.data_dir / "secret.key").read_bytes().strip()
        for path in filter(lambda path: path.is_file(), settings.data_dir.rglob("*")):
            assert CARD.encode() not in path.read_bytes()
            assert (secret in path.read_bytes()) == (path.name == "secret.key")
    assert CARD not in caplog.text


@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"capacity": 10},
        {"capacity": 10, "error_rate": 0.1, "bits": 8, "hashes": 1},
        {"capacity": 10, "error_rate": 0},
        {"capacity": 4_000_000_000, "error_rate": 1e-9},
        {"bits": 8.5, "hashes": 1},
        {"bits": 10**15, "hashes": 1},
    ],
)
def test_impossible_shape_is_refused(client, shape):
    assert client.put("/v1/validity/coupons", json=shape).status_code == 422


def test_wrong_secret_never_answers_and_refuses_to_start_until_forgotten(settings):
    wrong = another_host(settings, "another secret")
    with running(settings, worker=False) as client, running(wrong, worker=False) as started_earlier:
        make(client, values=["a"])
        client.write("keys", {"role": "public"})
        for verb in ("check", "add"):
            response = started_earlier.post(f"/v1/validity/coupons/{verb}", json={"values": ["a"]})
            assert (response.status_code, "NEXTPICK_SECRET" in response.text) == (503, True)
    refusal = nextpick(wrong, "serve", "--port", "0", "--no-jobs", timeout=60)
    assert refusal.returncode == 1
    assert len(refusal.stderr.splitlines()) == 1 and "NEXTPICK_SECRET" in refusal.stderr
    (settings.data_dir / "secret.key").unlink()
    with Shop(settings) as shop:
        with pytest.raises(ConflictError, match="another secret"), shop.serving():
            pass
        assert not (settings.data_dir / "secret.key").exists()
        assert shop.forget_secret() == (1, 1)
    with running(wrong, worker=False) as client:
        make(client)
        assert (check(client, ["a"]), client.read("keys")["keys"]) == ([False], [])
