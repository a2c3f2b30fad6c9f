"""/v1/stats and /v1/config"""

from app.api import routing
from app.api.routing import CurrentShop
from app.shop import config, stats
from app.shop.config import ConfigPatch, ShopConfig
from app.shop.stats import Stats

router = routing.router("Shop")


@router.get("/stats")
def get_stats(shop: CurrentShop) -> Stats:
    """What is stored, what goes unused and why, and what looks wrong."""
    return stats.stats(shop)


@router.get("/config")
def get_config(shop: CurrentShop) -> ShopConfig:
    return config.get(shop)


@router.patch("/config")
def patch_config(shop: CurrentShop, changes: ConfigPatch) -> ShopConfig:
    """Sets event types and their weights, the rating scale or the like threshold."""
    return config.patch(shop, changes)
