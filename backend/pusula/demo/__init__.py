"""A simulated shop, for looking around. Its verdicts are not written in: they come from its shoppers."""
