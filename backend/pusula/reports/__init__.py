"""The weekly report and alerts: what they say, how they look, and their delivery."""
