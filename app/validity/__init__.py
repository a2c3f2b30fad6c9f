"""Sets that answer whether a value is valid."""
