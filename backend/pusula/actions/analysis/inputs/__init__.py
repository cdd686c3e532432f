"""Step 1: what an analysis depends on, as it stands at one moment."""
