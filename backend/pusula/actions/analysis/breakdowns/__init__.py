"""Step 3: the result by segment, time, phase and item."""
