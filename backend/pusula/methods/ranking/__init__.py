"""Offline metrics on ranked lists, and the protocols around them. No I/O."""
