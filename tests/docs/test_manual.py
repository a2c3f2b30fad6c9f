import re

import pytest

from app.settings import Settings
from tests.references import DOCS, PAGES

README = DOCS.parent / "README.md"
MANUAL = [README, *sorted(DOCS.glob("*.md"))]


@pytest.mark.parametrize("name", PAGES)
def test_reference_says_what_the_code_does(name):
    assert (DOCS / name).read_text() == PAGES[name](), "run `make docs`"


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_links_and_settings_named_in_the_manual_exist(page):
    text = page.read_text()
    files = set(re.findall(r"\]\((?!https?:)([^)#]+)", text))
    assert {name for name in files if not (page.parent / name).exists()} == set()
    settings = {name.lower() for name in re.findall(r"\bNEXTPICK_([A-Z_]+)", text)}
    assert settings <= set(Settings.model_fields)


def test_readme_leads_to_every_page():
    assert {page.name for page in MANUAL[1:] if f"(docs/{page.name})" not in README.read_text()} == set()
