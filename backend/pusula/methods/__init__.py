"""What is computed, and the words for it. Nothing here needs a database, a server or a file of events."""
