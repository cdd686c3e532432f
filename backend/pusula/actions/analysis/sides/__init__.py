"""Step 2: the offline and the online result."""
