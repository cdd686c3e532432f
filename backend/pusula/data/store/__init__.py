"""The database, which is the record. Functions take a connection: the caller owns the transaction."""
