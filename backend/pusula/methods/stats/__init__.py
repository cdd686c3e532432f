"""Tests and intervals. Everything here is arithmetic: no files, no database, no clock."""
