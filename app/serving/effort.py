"""Quick requests are answered on the event loop; this is how the others get off it."""

# In microseconds.
LONGEST_ON_LOOP = 1000
# To look up one item's id.
ID_EFFORT = 0.2


class TooSlowError(Exception):
    """The work would hold up the event loop. It changed nothing, and the caller repeats it in a thread."""
