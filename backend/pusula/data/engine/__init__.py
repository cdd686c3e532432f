"""The queries that turn events into day summaries, and those into moments."""
