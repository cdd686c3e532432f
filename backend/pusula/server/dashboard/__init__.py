"""The dashboard, and the application that serves it with the API."""
