"""From readers into the database. An import is all or nothing, and repeating it adds nothing."""
