"""What can be known before a test: its size, an A/A check, a replay, and which model to test."""
