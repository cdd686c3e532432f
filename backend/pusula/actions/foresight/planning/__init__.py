"""What can be known before a test is run."""
