"""Settle an offline comparison: draw pairs, have them labelled, and read the result."""
