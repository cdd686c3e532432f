"""A pair that is graded more than once. A rater's latest grade counts, and the pair gets its raters' median."""

import re
from collections import Counter
from shlex import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pusula import phrasing
from pusula.data.readers.layouts import fold
from pusula.data.readers.problems import quoted
from pusula.data.readers.table import Reader
from pusula.errors import InputError
from pusula.methods.ranking.lists import (
    NO_TIME,
    Floats,
    GroundTruth,
    Ints,
    Reject,
    RowFault,
    build_pairs,
    build_truth,
    encode,
)
from pusula.methods.ranking.raters import Opinions, Raters, medians

_NAMED_AS_PEOPLE = re.compile(r"^user|by$|mail|person|author|reviewer|expert|rater|annotator|judge(?!d)")
_ADVICE = (
    "If several people graded it, name their column with --map rater=THEIR_NAME. "
    "If a later grade replaces an earlier one, give both a time, and name that column with --map timestamp=THEIR_NAME"
)


class RepeatedGrades:
    """For one input. Each table that it is given holds whole queries."""

    def __init__(self, reader: Reader, min_grade: float | None) -> None:
        self._reader = reader
        self._min_grade = min_grade
        self._counts: Counter[str] = Counter()
        self._opinions: list[pa.Table] = []

    def truth(self, table: pa.Table, reject: Reject) -> GroundTruth:
        """Timestamps that were read as text are parsed only if grades disagree, and are not kept."""
        is_text = "timestamp" in table.column_names and pa.types.is_string(table["timestamp"].type)
        rows = table.drop_columns("timestamp") if is_text else table
        disagreements: list[RowFault] = []
        truth = build_truth(rows, self._min_grade, disagreements.append)
        if not disagreements and not {"rater", "grade"} <= set(table.column_names):
            return truth
        rows = rows.drop_columns("grade").append_column("grade", pa.array(self._settled(table, reject)))
        return build_truth(rows, self._min_grade, reject)

    def opinions(self) -> pa.Table | None:
        """Each rater's own grades. None if the input names no raters."""
        return pa.concat_tables(self._opinions) if self._opinions else None

    def raters(self) -> Raters | None:
        opinions = self.opinions()
        return None if opinions is None else Opinions(opinions).raters()

    def latest_opinions(self, table: pa.Table, reject: Reject) -> pa.Table:
        """The row that counts for each rater and pair. Every row has a grade."""
        if not len(table):
            return table
        return table.take(np.sort(self._latest(table, _opinion(table)[1], table["grade"].to_numpy(), reject)))

    def notes(self) -> list[str]:
        file = self._reader.name
        rules = {
            "replaced": "graded again with another grade. The latest grade counts",
            "disputed": "on which the raters disagree. The median of their grades counts",
        }
        raters = self.raters()
        told = [
            f"{file} has {phrasing.count(self._counts[kind], 'item')} {rule}."
            for kind, rule in rules.items()
            if self._counts[kind]
        ]
        return told + (raters.sentences() if raters else [])

    def _settled(self, table: pa.Table, reject: Reject) -> Floats:
        """For each row, the grade of its pair."""
        pair, opinion = _opinion(table)
        # A row with no grade stands for its query alone.
        is_graded = np.asarray(pc.not_equal(table["item_id"], phrasing.NO_ITEM))
        grade = np.where(is_graded, table["grade"].fill_null(0).to_numpy(), 0)
        latest = self._latest(table, opinion, grade, reject)
        # A negative grade is no judgment, so it has no say beside one.
        is_judged = np.bincount(pair[latest], grade[latest] >= 0) > 0
        latest = latest[(grade[latest] >= 0) | ~is_judged[pair[latest]]]

        if "rater" in table.column_names:
            rows = table.take(latest[is_graded[latest] & (grade[latest] >= 0)])
            ids = {name: rows[name] for name in ("query_id", "item_id")}
            self._opinions.append(pa.table(ids | {"rater": rows["rater"].fill_null(""), "grade": rows["grade"]}))
        settled = medians(pair[latest], grade[latest])
        self._counts["disputed"] += len(np.unique(pair[latest][grade[latest] != settled[pair[latest]]]))
        return settled[pair]

    def _latest(self, table: pa.Table, opinion: Ints, grade: Floats, reject: Reject) -> Ints:
        """The row that counts for each `opinion`, which is one rater's on one pair."""
        first: Ints = np.unique(opinion, return_index=True)[1]
        if (grade == grade[first[opinion]]).all():
            return first
        self._refuse_unread_raters()
        time = self._times(table)
        # Among rows of the same time, the file's first comes last.
        order = np.lexsort((-np.arange(len(time)), time, opinion))
        latest: Ints = order[np.append(np.diff(opinion[order]) != 0, True)]
        differs = grade != grade[latest[opinion]]
        is_earlier = (time != NO_TIME) & (time < time[latest[opinion]])
        self._counts["replaced"] += len(np.unique(opinion[differs & is_earlier]))
        for row in np.flatnonzero(differs & ~is_earlier).tolist():
            other = int(latest[opinion[row]])
            pair = f'item "{table["item_id"][row]}" of query "{table["query_id"][row]}"'
            place = self._reader.problems.place(self._reader.name, table["line"][other].as_py())
            cause = f"{pair} has grade {grade[row]:g} here and {grade[other]:g} on {place}. {_ADVICE}"
            reject(RowFault(row, "grade", cause))
        return latest

    def _times(self, table: pa.Table) -> Ints:
        if "timestamp" not in table.column_names:
            return np.full(len(table), NO_TIME)
        cells = table["timestamp"].combine_chunks()
        if pa.types.is_string(cells.type):
            cells = self._reader.times("timestamp", cells, table["line"])
        times: Ints = cells.fill_null(NO_TIME).to_numpy()
        return times

    def _refuse_unread_raters(self) -> None:
        """Else the last of several people would overrule the others."""
        reader = self._reader
        for name in reader.unread if "rater" not in reader.theirs else ():
            if _NAMED_AS_PEOPLE.search(fold(name)):
                raise InputError(
                    f"{reader.name} grades some items more than once, and its column {quoted(name)} could say by whom. "
                    f"If it does, pass --map rater={quote(name)}. If not, pass --ignore {quote(name)}, or remove it."
                )


def _opinion(table: pa.Table) -> tuple[Ints, Ints]:
    """For each row, the number of its pair, and the number of its rater's opinion on that pair."""
    pair = np.unique(build_pairs(table).keys(), return_inverse=True)[1]
    has_raters = "rater" in table.column_names
    rater = encode(table["rater"].fill_null(""))[1] if has_raters else np.zeros(len(table), np.int32)
    return pair, np.unique(pair * (int(rater.max()) + 1) + rater, return_inverse=True)[1]
