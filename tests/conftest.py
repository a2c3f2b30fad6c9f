import os

import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from app.settings import Settings
from tests.postgres import Cluster
from tests.service import KEY, running

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")

# A developer's own settings could point the tests at a real shop.
for name in [name for name in os.environ if name.startswith("NEXTPICK_")]:
    del os.environ[name]


@pytest.fixture(scope="session")
def cluster():
    cluster = Cluster()
    yield cluster
    cluster.remove()


@pytest.fixture
def settings(tmp_path):
    """On SQLite, and with no automatic training. Vary them with `model_copy(update=...)`."""
    return Settings(data_dir=tmp_path / "data", api_key=KEY, auto_train=False)


@pytest.fixture(params=["sqlite", "postgresql"])
def either_settings(request, settings):
    """The same, once for each database."""
    if request.param == "sqlite":
        return settings
    url = request.getfixturevalue("cluster").new_database()
    return Settings(**settings.model_dump(exclude_unset=True), database_url=url)


@pytest.fixture
def client(settings):
    with running(settings) as client:
        yield client


@pytest.fixture
def either_client(either_settings):
    with running(either_settings) as client:
        yield client
