"""Files, records and in-memory tables, turned into typed Arrow tables with line numbers."""
