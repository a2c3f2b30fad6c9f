"""The nextpick command."""
