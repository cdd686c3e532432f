"""Short names for values, which tell whether one has changed."""

import hashlib


def hashed(value: object, length: int = 20) -> str:
    """The value must have the same `repr` in every process."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:length]
