"""What runs outside a request: the command line, the worker and its jobs."""
