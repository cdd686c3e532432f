"""One file as it is being read."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pusula.data.readers.layouts import SCORES, Layout, fold
from pusula.data.readers.limits import FileTooLargeError
from pusula.data.readers.problems import Problems
from pusula.data.readers.raw import ReadOptions
from pusula.errors import InputError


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
    # From the `name=value` folders above the file.
    partitions: Mapping[str, str | None] = field(default_factory=dict)

    # Bytes so far, by the way in which the file has grown.
    _grown: Counter[str] = field(default_factory=Counter)

    def grow(self, size: int, once: str) -> None:
        """Count bytes against an upload's limit. `once` says what made them, as in "it is unpacked"."""
        self._grown[once] += size
        if (most := self.options.most_mb) and self._grown[once] > most << 20:
            raise FileTooLargeError(
                f"{self.name} is over {most:,} MiB once {once}. Send it in parts or as CSV, or raise PUSULA_UPLOAD_MB."
            )

    def has_columns(self, header: list[str]) -> bool:
        """With its lists and nested fields taken apart."""
        renames, listed = self.options.renames, self.layout.listed
        inside = [path for path in renames.values() if path not in header and path.partition(".")[0] in header]
        if listed and "items" in header and "item_id" not in self.layout.match(header, renames):
            inside += (
                []
                if renames.get("item_id") in inside
                else [renames.get("item_id", "item_id") if self.options.shared else "item_id"]
            )
        try:
            if listed == "rank" and (inside or "items" in header) and "rank" not in self.layout.match(header, renames):
                inside.append("rank")
            inside += ["metric", "value"] if self.lacks_metrics(header) and len(header) > 1 else []
            inside += [renames["grade"]] if self.rater_columns(header) else []
            return not self.layout.lacks([*header, *inside], self.options)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None

    def lacks_metrics(self, header: list[str]) -> bool:
        """Whether these are scores with no column for the metric or its value. The header then names the metrics."""
        named = {*self.layout.match(header, self.options.renames), *self.options.renames}
        return self.layout is SCORES and "model" in named and named.isdisjoint({"metric", "value"})

    def rater_columns(self, header: list[str]) -> list[int]:
        """`--map grade=ann,bob` names a column for each rater."""
        names = [fold(name) for name in self.options.renames.get("grade", "").split(",")]
        places = [place for place, name in enumerate(header) if fold(name) in names]
        return places if self.layout.listed == "grade" and len(places) == len(names) > 1 else []

    def matches(self, header: list[str]) -> int:
        return len(self.layout.match(header, self.options.renames))

    def likeliest(self, rows: Sequence[list[str]]) -> int:
        """Among a table's first rows, none of which has all the columns, the place of its header.

        A title has fewer cells than the table has, a row with a stray delimiter has more, and the name of pandas'
        index is empty.
        """
        usual = Counter(sum(map(bool, row)) for row in rows).most_common()
        width = max(usual, key=lambda each: (each[1], each[0]))[0]

        def is_wide(row: list[str]) -> bool:
            return sum(map(bool, row)) + (not row[0] and len(row) > 2) >= width

        return max(range(len(rows)), key=lambda n: (self.matches(rows[n]), is_wide(rows[n]), -n))
