"""Who may do what: accounts, sessions and API keys. Functions take a connection, and audit their changes."""
