"""Settling a comparison from a random sample of labels."""
