"""Finds what the modules of a package declare, so that adding a module is enough to add a cause, design or metric."""

import pkgutil
from importlib import import_module
from typing import Any


def declared_in(package: str, name: str) -> list[Any]:
    """The value called `name` in each of the package's modules, in the order of the modules' names."""
    modules = pkgutil.iter_modules(import_module(package).__path__, prefix=f"{package}.")
    return [getattr(import_module(module.name), name) for module in modules]
