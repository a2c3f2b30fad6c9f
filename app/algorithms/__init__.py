"""Arrays in, arrays out: no HTTP, SQL or external ids."""
