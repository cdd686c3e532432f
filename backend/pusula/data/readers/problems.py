"""Rows that cannot be read, and what happens to them."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from pusula import phrasing
from pusula.errors import InputError

_SHOWN = 5
_LONGEST_QUOTE = 60
_LONGEST_CONTENT = 100_000
LINES_APART = 1 << 40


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
        # Formats without lines (Parquet, workbooks, JSON documents, in-memory tables) count rows or records.
        self.units: dict[str, str] = {}
        # The files of each input that is a folder. Its lines count on from one multiple of LINES_APART in each.
        self.parts: dict[str, list[str]] = {}
        # What was sent by HTTP, by line. A line's first problem keeps all of it, and not only the row that was read.
        self.sent: dict[int, object] = {}

    @property
    def skips(self) -> bool:
        """Whether a bad row is passed over, and does not fail the whole input."""
        return self._set_aside is not None

    def add(self, file: str, line: int, column: str | None, cause: str, row: object) -> None:
        self.count += 1
        file, line = self._in_part(file, line)
        if self._set_aside:
            row = self.sent.pop(line, row)
            self._set_aside(Problem(file, line, column and _printable(column), _printable(cause), _content(row)))
        elif len(self._first) < _SHOWN or (file, line) < (self._first[-1].file, self._first[-1].line):
            problem = Problem(file, line, column, _printable(cause), "")
            self._first = sorted([*self._first, problem], key=lambda each: (each.file, each.line))[:_SHOWN]

    def place(self, file: str, line: int) -> str:
        part, line = self._in_part(file, line)
        return f"{self.units.get(part, 'line')} {line}" + (f" of {part}" if part != file else "")

    def _in_part(self, file: str, line: int) -> tuple[str, int]:
        return (self.parts[file][line // LINES_APART], line % LINES_APART) if file in self.parts else (file, line)

    def check(self) -> None:
        if not self._first:
            return
        lines = []
        for problem in self._first:
            column = f', column "{problem.column}"' if problem.column else ""
            lines.append(f"{problem.file}, {self.place(problem.file, problem.line)}{column}: {problem.cause}")
        if self.count > _SHOWN:
            lines.append(f"And at least {phrasing.count(self.count - _SHOWN, 'more bad row')}.")
        raise InputError("\n".join([*dict.fromkeys(lines), self._advice]).strip())


class Skipped(Problems):
    """For work that stores nothing: bad rows are left out, and counted."""

    def __init__(self) -> None:
        super().__init__(self._note)
        self._by_file: dict[str, tuple[int, Problem]] = {}

    def _note(self, problem: Problem) -> None:
        count, first = self._by_file.get(problem.file, (0, problem))
        self._by_file[problem.file] = count + 1, first

    def notes(self) -> list[str]:
        return [
            f"{phrasing.count(count, 'bad row')} of {file} left out. "
            f"The first, {self.place(file, first.line)}: {first.cause}"
            for file, (count, first) in self._by_file.items()
        ]


def quoted(value: object) -> str:
    text = str(value)
    return f'"{text[:_LONGEST_QUOTE]}…"' if len(text) > _LONGEST_QUOTE else f'"{text}"'


def _content(row: object) -> str:
    try:
        text = row if isinstance(row, str) else json.dumps(row, default=str, ensure_ascii=False)
    except RecursionError:
        text = "…"
    return _printable(text if len(text) <= _LONGEST_CONTENT else f"{text[:_LONGEST_CONTENT]}…")


def _printable(text: str) -> str:
    """NUL and lone surrogates can be neither stored nor shown."""
    return text.replace("\x00", "\\0").encode(errors="backslashreplace").decode()
