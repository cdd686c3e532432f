"""Failures of the database and of the query engine, in words that a user can act on."""

import duckdb
from sqlalchemy.exc import DBAPIError


def describe_failure(error: Exception) -> str | None:
    """None for any other error, which is a bug."""
    if isinstance(error, DBAPIError):
        return f"The database failed: {error.orig}"
    if isinstance(error, duckdb.OutOfMemoryException):
        said = str(error).splitlines()[0]
        return f"A query ran out of memory or of disk. Raise PUSULA_MEMORY_MB, or make room. DuckDB says: {said}"
    if isinstance(error, duckdb.IOException):
        return str(error).splitlines()[0]
    return None
