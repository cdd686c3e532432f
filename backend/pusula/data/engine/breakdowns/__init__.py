"""Step 4: those sums by day, position, segment and item."""
