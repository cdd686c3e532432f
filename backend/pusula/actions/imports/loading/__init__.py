"""The steps of a load of events: its rows, their repeats, storing them, and its notes."""
