"""The use cases that the API, the console and the command share."""
