"""Step 5: the facts from which the causes of a disagreement are found."""
