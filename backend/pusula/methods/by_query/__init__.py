"""Where the two sides disagree, query by query: matching, groups, lifts and slopes."""
