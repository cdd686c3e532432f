"""Evaluate, audit and split files, with no database."""
