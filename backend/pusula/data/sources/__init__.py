"""Where events come from: the columnar copy of the database, or a lake."""
