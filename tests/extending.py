"""Adds one module to a package that a registry reads, as a contributor would."""

import sys
from contextlib import contextmanager
from pathlib import Path

from tests.samples import write


@contextmanager
def added_module(package, registry, source):
    folder = str(Path("added").resolve())
    write("added/newcomer.py", source)
    package.__path__.append(folder)
    registry.cache_clear()
    try:
        yield
    finally:
        package.__path__.remove(folder)
        sys.modules.pop(f"{package.__name__}.newcomer", None)
        registry.cache_clear()
