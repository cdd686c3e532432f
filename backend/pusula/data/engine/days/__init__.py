"""Step 1: the events of each day, summarised once for all experiments."""
