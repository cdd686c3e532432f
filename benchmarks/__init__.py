"""Measurements that take minutes. docs/reference/benchmarks.md gives their commands and results."""
