"""nextpick: a self-hosted recommendation service."""
