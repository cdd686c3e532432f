"""Measurements that take minutes. docs/benchmarks.md gives their commands and results."""
