"""Text, tables, JSON and progress on a terminal. A user's text is never read as markup or as a control code."""

import json
import re
import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

import typer
from pydantic_core import to_jsonable_python
from rich.cells import cell_len

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Limit = Annotated[int, typer.Option(min=1, max=10**9, help="How many to show.")]

_LOG_SECONDS = 5


def plain(text: str) -> str:
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "�", text)


def say(text: str = "", *, indent: str = "") -> None:
    """Wrapped on a terminal, and left on one line for a pipe."""
    if sys.stdout.isatty():
        width = min(shutil.get_terminal_size().columns, 110)
        text = textwrap.fill(text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    print(plain(text), flush=True)


def bullets(lines: Iterable[str]) -> None:
    for line in lines:
        say(f"- {line}", indent="  ")


def warn(*texts: str) -> None:
    for text in texts:
        print(f"Warning: {plain(text)}", file=sys.stderr)


def say_if_simulated(simulated: bool) -> None:
    if simulated:
        say("Simulated data.")


def table(header: Sequence[str], rows: Iterable[Sequence[str]], *, left: int = 1) -> None:
    """The first `left` columns are text, and the others numbers. No cell is ever cut short."""
    cells = [[plain(cell).replace("\n", " ") for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["─" * width for width in widths])
    for row in cells:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        padded = (
            cell + gap if place < left else gap + cell for place, (cell, gap) in enumerate(zip(row, gaps, strict=True))
        )
        print("  ".join(padded).rstrip())
    print()


def print_json(document: object) -> None:
    """`document` is made of JSON's own types."""
    print(json.dumps(document, indent=2, allow_nan=False))


def print_typed(value: object) -> None:
    print_json(to_jsonable_python(value, inf_nan_mode="null"))


@contextmanager
def progress() -> Iterator[Callable[[str, float], None]]:
    """A bar on a terminal; elsewhere a line every few seconds. Both go to standard error."""
    if not sys.stderr.isatty():
        last = time.monotonic()

        def log(step: str, share: float) -> None:
            nonlocal last
            if time.monotonic() - last >= _LOG_SECONDS:
                last = time.monotonic()
                print(f"{plain(step)}: {share:.0%}", file=sys.stderr)

        yield log
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=1.001)
        yield lambda step, share: bar.update(task, description=plain(step), completed=share)
