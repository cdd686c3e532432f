"""Settling a comparison from a random sample of labels, and the agreement between raters."""
