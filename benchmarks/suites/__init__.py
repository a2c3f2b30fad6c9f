"""One module per benchmark, each with `run(options) -> Iterator[Row]`."""
