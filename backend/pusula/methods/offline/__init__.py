"""Evaluate runs against a ground truth, with no database."""
