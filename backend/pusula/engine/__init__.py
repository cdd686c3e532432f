"""The columnar copy of the bulk tables, and the queries that turn it into moments."""
