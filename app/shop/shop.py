"""One open shop: what the use cases in this package work on."""

import asyncio
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Self

from app.errors import UnavailableError
from app.jobs.ticker import ticking
from app.serving.bestsellers import Bestsellers
from app.serving.registry import Registry
from app.serving.warmup import warm_up
from app.settings import Settings
from app.shop.commits import SharedCommits
from app.shop.keys import Keys
from app.shop.metrics import Metrics
from app.shop.rates import Rates
from app.shop.secret import Secret
from app.shop.storefront import Storefront
from app.shop.validity import ValiditySets
from app.state.live import LiveState
from app.state.replica import Replica


class Shop:
    # Only while serving.
    rates: Rates

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.replica = Replica(settings)
        self.database = self.replica.database
        self.registry = Registry(self.replica)
        self.bestsellers = Bestsellers()
        self.commits = SharedCommits(self.replica)
        self.storefront = Storefront(self.replica)
        self.metrics = Metrics(self.replica, self.registry, self.commits)
        self.secret = Secret(settings)
        self.keys = Keys(self.replica, self.secret)
        self.validity = ValiditySets(self.replica, self.secret)

    @property
    def state(self) -> LiveState:
        return self.replica.state

    @property
    def is_stale(self) -> bool:
        return self.replica.is_behind or self.registry.is_awaited or self.keys.is_behind

    def refresh(self) -> None:
        """Takes in what this host has committed. In an outage, reads go on from what is in memory."""
        with suppress(UnavailableError):
            self.replica.catch_up_with_host()
        with suppress(UnavailableError):
            self.keys.refresh()
        if self.registry.is_awaited:
            with suppress(UnavailableError):
                self.registry.refresh()

    def serve_latest(self) -> None:
        """Called before reporting on versions or jobs, so that this host serves whatever it has reported."""
        self.replica.catch_up()
        self.registry.refresh()

    async def refreshed(self) -> None:
        if self.is_stale:
            await asyncio.to_thread(self.refresh)

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Gets ready for requests, and keeps up with other processes while the block lasts."""
        with self.database.read() as connection:
            self.secret.check(connection)
        self.keys.open()
        warm_up()
        self.validity.warm_up()
        self.registry.refresh()
        with (
            ticking(self.replica.follow, 0.05, "follower"),
            ticking(self.registry.refresh, 0.05, "registry"),
            ticking(self.keys.refresh, 1, "keys"),
            ticking(self.validity.follow, 10, "validity"),
            closing(Rates(self.settings.data_dir / "rates")) as self.rates,
            ticking(self.replica.artefacts.drop_stale_copies, 600, "copies"),
            self.metrics.serving(),
            self.storefront.serving(),
        ):
            yield

    def forget_secret(self) -> tuple[int, int]:
        """For a lost secret: drops the validity sets and public keys made with it, and counts each."""
        with self.replica.write() as draft:
            counts = self.validity.delete_all(draft), self.keys.revoke_public(draft)
            self.secret.untie(draft.connection)
        self.validity.purge()
        return counts

    def close(self) -> None:
        self.commits.close()
        self.replica.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
