"""Which model to test next: all that can be said of a candidate before any user meets it."""
