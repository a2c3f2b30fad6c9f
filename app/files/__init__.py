"""Reading and writing the files that shops exchange."""
