"""One module for each cause. Its `CHECK` has its facts, its check and its words."""
