"""Ground truths and runs, read into the arrays that the ranking metrics take."""
