"""Tables, queries, the change log and stored artefacts."""
