"""The default model: candidates from several sources, ranked as the shop's own recent data suggests."""

from app.algorithms.auto.model import Auto, AutoParams

__all__ = ["Auto", "AutoParams"]
