"""The online result for groups of queries and for single ones, beside what the offline side said of them."""
