"""One file as it is being read."""

from dataclasses import dataclass, field

from pusula.errors import InputError
from pusula.readers.layouts import Layout
from pusula.readers.problems import Problems
from pusula.readers.raw import ReadOptions


@dataclass(frozen=True)
class Reading:
    name: str
    layout: Layout
    options: ReadOptions
    problems: Problems
    # What the user should know about how it was read.
    notes: list[str] = field(default_factory=list)
    # Leave records' fields under their own names, even where they are another name for one of ours.
    as_written: bool = False

    def has_columns(self, header: list[str]) -> bool:
        try:
            return not self.layout.lacks(header, self.options)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None

    def likeness(self, header: list[str]) -> tuple[int, int]:
        """Orders rows that lack some column by how much they look like the header."""
        return len(self.layout.match(header, self.options.renames)), sum(map(bool, header))
