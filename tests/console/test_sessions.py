import pytest

from app.console import sessions
from app.console.sections import router
from tests.console.visitor import Visitor
from tests.service import KEY, Client, running

OPEN = {"/console/sign-in", "/docs"}


def guarded(method):
    routes = [route for route in router.routes if method in getattr(route, "methods", ())]
    paths = [route.path for route in routes if route.path not in OPEN]
    assert len(paths) > 10
    return paths


@pytest.fixture
def client(settings):
    with running(settings, worker=False) as client:
        yield client


@pytest.fixture
def visitor(client):
    with Visitor(client.port) as visitor:
        yield visitor


def test_a_stranger_is_sent_to_sign_in_and_can_change_nothing(client):
    with Client(client.port, None) as stranger:
        assert stranger.get("/").headers["location"] == "/console"
        for path in guarded("GET"):
            assert stranger.get(path).headers["location"].startswith("/console/sign-in?next="), path
        for path in guarded("POST"):
            assert stranger.post(path).status_code == 401, path


def test_the_cookie_is_hidden_from_scripts_holds_no_key_and_opens_no_api(visitor):
    cookie = visitor.greeting.headers["set-cookie"]
    assert {"HttpOnly", "SameSite=lax", "Path=/console"} <= set(cookie.split("; "))
    assert KEY not in cookie and "Secure" not in cookie
    assert visitor.get("/v1/stats", headers={"Cookie": cookie.partition(";")[0]}).status_code == 401


def test_the_cookie_is_secure_behind_a_proxy_that_ends_tls(client):
    headers = {"Origin": "https://shop.example", "X-Forwarded-Host": "shop.example"}
    response = client.post("/console/sign-in", data={"key": KEY}, headers=headers)
    assert "Secure" in response.headers["set-cookie"].split("; ")


def test_only_an_admin_key_signs_in(client):
    keys = {client.write("keys", {"role": role})["key"]: 403 for role in ("public", "read", "write")}
    for key, status in (keys | {"wrong": 401, "": 401, "ключ": 401}).items():
        response = client.post("/console/sign-in", data={"key": key})
        assert (response.status_code, response.headers.get("set-cookie")) == (status, None)


def test_revoking_a_key_ends_its_sessions_at_once(client):
    key = client.write("keys", {"role": "admin"})
    with Visitor(client.port, key["key"]) as visitor:
        assert visitor.submit("/keys", role="read").status_code == 200
        assert client.delete(f"/v1/keys/{key['key_id']}").is_success
        assert visitor.open("").status_code == 303
        assert visitor.submit("/keys", role="admin").status_code == 401


def test_a_session_ends_on_signing_out_and_in_time(client, visitor, monkeypatch):
    visitor.submit("/sign-out")
    assert visitor.open("").status_code == 303
    with Visitor(client.port) as other:
        assert other.open("").status_code == 200
        later = sessions.now() + (sessions.LIFETIME_SECONDS + 2) * sessions.SECOND
        monkeypatch.setattr(sessions, "now", lambda: later)
        assert other.open("").status_code == 303


def test_an_altered_cookie_is_no_session(client, visitor):
    key_id, expires, *rest = visitor.cookies[sessions.COOKIE].split(".")
    altered = ".".join([key_id, f"{expires}0", *rest])
    for cookie, status in ((visitor.cookies[sessions.COOKIE], 200), (altered, 303), ("...", 303), ("é", 303)):
        response = client.get("/console", headers={b"Cookie": f"{sessions.COOKIE}={cookie}".encode()})
        assert response.status_code == status


def test_every_form_needs_the_token_of_its_own_session(client, visitor):
    with Visitor(client.port) as other:
        for path in guarded("POST"):
            for token in ("", other.token):
                assert visitor.post(path, data={"form_token": token}).status_code == 403, path


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "http://other.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}],
)
def test_a_form_from_another_site_is_refused_even_with_the_token(client, visitor, headers):
    form = {"form_token": visitor.token, "key": KEY, "role": "admin"}
    for path in [*guarded("POST"), "/console/sign-in"]:
        assert visitor.post(path, data=form, headers=headers).status_code == 403, path
    assert client.read("keys")["keys"] == []


def test_signing_in_leads_back_to_the_page_but_never_to_another_site(client):
    for target, reached in {
        "/console/item?id=a%26b": "/console/item?id=a%26b",
        "//other.example": "/console",
        "https://other.example/console/": "/console",
        "/console/../v1/stats": "/console",
    }.items():
        response = client.post("/console/sign-in", data={"key": KEY, "next": target})
        assert response.headers["location"] == reached


def test_pages_may_not_be_framed_cached_or_run_inline_scripts(visitor):
    headers = visitor.open("").headers
    policy = set(headers["content-security-policy"].split("; "))
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= policy
    assert headers["cache-control"] == "no-store"
