"""The options of commands that read files."""

from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from pusula.data.readers.raw import ReadOptions, column_names, typed_delimiter
from pusula.data.readers.typed_pairs import grades_of, renames_of
from pusula.errors import InputError
from pusula.times import parse_time


class Mark(StrEnum):
    POINT = "point"
    COMMA = "comma"


class Order(StrEnum):
    DMY = "dmy"
    MDY = "mdy"


class Meaning(StrEnum):
    EXACT = "exact"
    ORDER = "order"
    ROWS = "rows"


Ranks = Annotated[
    Meaning | None,
    typer.Option(
        metavar="exact|order|rows",
        help="Where ranks have gaps: exact keeps them, and order closes them. rows takes the file's order.",
    ),
]
Grades = Annotated[
    list[str] | None, typer.Option("--grade", metavar="WORD=GRADE", help="The grade that a word stands for.")
]
DateOrder = Annotated[
    Order | None, typer.Option(metavar="dmy|mdy", help="Day or month first, where 03/04/2026 leaves doubt.")
]
Sheet = Annotated[
    str | None, typer.Option(metavar="NAME", help="The sheet of a workbook, where several have the columns.")
]
Decimal = Annotated[
    Mark | None, typer.Option(metavar="point|comma", help="The decimal mark, where 1,250 leaves doubt.")
]
Columns = Annotated[
    str | None, typer.Option(metavar="A,B,C", help="The columns of a file with no header. A - skips one.")
]
Delimiter = Annotated[
    str | None, typer.Option(metavar="D", help="What separates the fields, such as ::, tab or space.")
]
Renames = Annotated[
    list[str] | None,
    typer.Option("--map", metavar="OURS=THEIRS", help="Read the file's column THEIRS as OURS."),
]
Ignored = Annotated[list[str] | None, typer.Option("--ignore", metavar="COLUMN", help="A column to leave unread.")]
Encoding = Annotated[str | None, typer.Option(help="The text encoding, such as cp1254, where the file leaves doubt.")]
Timezone = Annotated[str, typer.Option(metavar="TZ", help="The zone of times that name none.")]
MinGrade = Annotated[
    float | None,
    typer.Option(metavar="G", help="The lowest grade that is relevant. By default, any above 0."),
]
TruthFile = Annotated[Path, typer.Argument(metavar="TRUTH", help="A ground truth: a table, or TREC qrels.")]
Train = Annotated[Path | None, typer.Option(metavar="FILE", help="The interactions that the models learned from.")]
RUNS_HELP = "Runs, each as PATH or NAME=PATH."


def reading(
    renames: list[str] | None,
    encoding: str | None,
    decimal: Mark | None,
    timezone: str = "UTC",
    *,
    date_order: Order | None = None,
    sheet: str | None = None,
    shared: bool = False,
    columns: str | None = None,
    delimiter: str | None = None,
    ignored: list[str] | None = None,
    grades: list[str] | None = None,
    ranks: Meaning | None = None,
) -> ReadOptions:
    return ReadOptions(
        renames_of(renames),
        timezone,
        encoding,
        shared=shared,
        decimal=decimal.value if decimal else None,
        date_order=date_order.value if date_order else None,
        sheet=sheet,
        columns=column_names(columns),
        delimiter=typed_delimiter(delimiter),
        ignored=frozenset(ignored or ()),
        grades=grades_of(grades),
        ranks=ranks.value if ranks else None,
    )


def time_or_none(text: str | None, flag: str, zone: str = "UTC") -> datetime | None:
    return None if text is None else parse_time(text, flag, zone)


def fraction(text: str, flag: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise InputError(f'{flag} "{text}": write it as 0.02 or 2%.') from None


def named_runs(arguments: list[str]) -> dict[str, Path]:
    runs: dict[str, Path] = {}
    for argument in arguments:
        name, equals, rest = argument.partition("=")
        is_named = equals and name and not Path(argument).exists()
        name, path = (name, Path(rest)) if is_named else (Path(argument).name, Path(argument))
        if name in runs:
            raise InputError(f'Two runs are named "{name}". Tell them apart with NAME=PATH.')
        runs[name] = path
    return runs
