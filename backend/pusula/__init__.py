"""Pusula evaluates recommender and search systems offline and online together.

The names in `__all__` are the public Python interface. Every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pusula.errors import InputError
from pusula.interleaving import interleave

if TYPE_CHECKING:
    from pusula.actions.evaluation.functions import RunEvaluation, compare, evaluate
    from pusula.client import AnalysisTables, Client, connect
    from pusula.methods.offline.evaluation import Evaluation
    from pusula.methods.offline.results import Comparison, Conventions, Finding, RunResult, Score

__all__ = [
    "AnalysisTables",
    "Client",
    "Comparison",
    "Conventions",
    "Evaluation",
    "Finding",
    "InputError",
    "RunEvaluation",
    "RunResult",
    "Score",
    "compare",
    "connect",
    "evaluate",
    "interleave",
]

_HOMES = ("actions.evaluation.functions", "methods.offline.evaluation", "methods.offline.results", "client")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Load NumPy, Arrow and SciPy on first use, so that `import pusula` is quick."""
        for module in _HOMES if name in __all__ else ():
            if found := getattr(import_module(f"pusula.{module}"), name, None):
                return found
        raise AttributeError(f"module 'pusula' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return __all__
