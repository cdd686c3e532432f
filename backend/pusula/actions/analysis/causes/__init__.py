"""Step 5: why the two sides may disagree. No check proves anything."""
