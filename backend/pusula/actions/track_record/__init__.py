"""What ended experiments add up to: the track record, forecasts from it, and the gain that was shipped."""
