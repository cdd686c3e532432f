"""Remove old events."""
