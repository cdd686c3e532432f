"""The commands. Each parses its options, calls one action and prints the result."""
