"""Replicas of a shop."""

from pydantic import SecretStr


def another_host(settings, secret=None):
    """It shares only the database, and the secret unless given another."""
    url = settings.database_url or SecretStr(f"sqlite:///{settings.data_dir}/nextpick.db")
    own = {"data_dir": settings.data_dir.with_name("other"), "database_url": url}
    return settings.model_copy(update=own | ({"secret": SecretStr(secret)} if secret else {}))
