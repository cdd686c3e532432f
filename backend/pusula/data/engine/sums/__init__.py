"""Step 3: sums for each user, and their moments."""
