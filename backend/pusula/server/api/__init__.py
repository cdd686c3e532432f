"""The JSON routes under /api/v1. They read and write the database; none scans events."""
