"""A signed-in visitor of the console, without a browser."""

import re
from functools import cached_property
from html.parser import HTMLParser

from tests.service import KEY, Client


class Visitor(Client):
    def __init__(self, port, key=KEY):
        super().__init__(port, None)
        self.key = key

    def __enter__(self):
        super().__enter__()
        self.greeting = self.post("/console/sign-in", data={"key": self.key})
        return self

    @cached_property
    def token(self):
        return re.search(r'name="form_token" value="(\w+)"', self.open("/keys").text)[1]

    def open(self, path, /, **query):
        return self.get(f"/console{path}", params=query or None)

    def submit(self, path, /, **fields):
        return self.post(f"/console{path}", data={"form_token": self.token, **fields})

    def upload(self, content, name="orders.csv"):
        """The page that follows the upload, or the refusal."""
        query, headers = {"kind": "events", "name": name}, {"X-Form-Token": self.token}
        answer = self.post("/console/import/upload", params=query, content=content, headers=headers)
        return self.get(answer.json()["next"]) if answer.is_success else answer


class Document(HTMLParser):
    """A page's text, and its elements as (tag, attributes)."""

    def __init__(self, response):
        super().__init__()
        self.text, self.elements = "", []
        self.feed(response.text)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def values(self, *names):
        return [found[name] for _, found in self.elements for name in names if name in found]
