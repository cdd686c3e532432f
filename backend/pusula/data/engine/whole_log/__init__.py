"""Queries on all traffic, outside any experiment."""
