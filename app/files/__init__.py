"""Reading the files that shops have, and writing files that read back unchanged."""
