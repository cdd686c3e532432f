"""Step 6: what to do, and the words for it."""
