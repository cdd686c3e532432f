"""Events that are pulled from a query in another database."""
