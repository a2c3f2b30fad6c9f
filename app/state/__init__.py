"""Live histories and catalogue: a snapshot plus the changes after it."""
