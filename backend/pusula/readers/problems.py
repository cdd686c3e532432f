"""Rows that cannot be read, and what happens to them."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from pusula import phrasing
from pusula.errors import InputError

_SHOWN = 5
_LONGEST_QUOTE = 60


@dataclass(frozen=True)
class Problem:
    file: str
    line: int
    column: str | None
    cause: str
    content: str


class Problems:
    """Collects bad rows. With `set_aside` each is handed to it; without, `check` refuses the input."""

    def __init__(self, set_aside: Callable[[Problem], None] | None = None, *, advice: str = "") -> None:
        self._set_aside = set_aside
        self._advice = advice
        self._first: list[Problem] = []
        self.count = 0
        # Formats without lines (Parquet, JSON arrays, in-memory tables) count rows.
        self.units: dict[str, str] = {}

    def add(self, file: str, line: int, column: str | None, cause: str, row: str | Mapping[str, object]) -> None:
        self.count += 1
        if self._set_aside:
            content = row if isinstance(row, str) else json.dumps(row, default=str, ensure_ascii=False)
            self._set_aside(Problem(file, line, column, _printable(cause), _printable(content)))
        elif len(self._first) < _SHOWN or line < self._first[-1].line:
            problem = Problem(file, line, column, _printable(cause), "")
            self._first = sorted([*self._first, problem], key=lambda each: each.line)[:_SHOWN]

    def place(self, file: str, line: int) -> str:
        return f"{self.units.get(file, 'line')} {line}"

    def check(self) -> None:
        if not self._first:
            return
        lines = []
        for problem in self._first:
            column = f', column "{problem.column}"' if problem.column else ""
            lines.append(f"{problem.file}, {self.place(problem.file, problem.line)}{column}: {problem.cause}")
        if self.count > _SHOWN:
            lines.append(f"And at least {phrasing.count(self.count - _SHOWN, 'more bad row')}.")
        raise InputError("\n".join([*lines, self._advice]).strip())


def quoted(value: object) -> str:
    text = str(value)
    return f'"{text[:_LONGEST_QUOTE]}…"' if len(text) > _LONGEST_QUOTE else f'"{text}"'


def _printable(text: str) -> str:
    """NUL and lone surrogates can be neither stored nor shown."""
    return text.replace("\x00", "\\0").encode(errors="backslashreplace").decode()
