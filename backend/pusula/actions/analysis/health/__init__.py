"""Step 4: whether the result can be trusted."""
