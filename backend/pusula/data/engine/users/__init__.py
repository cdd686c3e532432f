"""Step 2: who is in an experiment, and which of their events count."""
