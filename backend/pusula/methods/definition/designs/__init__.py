"""One module for each design of test. Its `DESIGN` is a `Design`."""
