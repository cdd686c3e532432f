"""Runs on one ground truth."""
