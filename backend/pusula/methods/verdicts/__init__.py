"""Whether the offline and the online result tell the same story. No I/O."""
