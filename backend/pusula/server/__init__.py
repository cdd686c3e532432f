"""The HTTP server: the API, the dashboard, and what stands before both."""
