"""Where events and results are kept, and the queries on them."""
