"""The columns of each kind of file, and how a header is matched to them."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from shlex import quote
from typing import Literal

import pyarrow as pa

from pusula.data.readers.raw import ReadOptions
from pusula.errors import InputError, suggestion

ColumnKind = Literal["text", "id", "number", "score", "lift", "position", "time", "grade", "flag"]

_ARROW_TYPES = {
    **dict.fromkeys(("text", "id"), pa.string()),
    **dict.fromkeys(("number", "score", "lift", "grade"), pa.float64()),
    "position": pa.int32(),
    "time": pa.int64(),
}


@dataclass(frozen=True)
class Column:
    name: str
    kind: ColumnKind = "text"
    required: bool = False
    aliases: tuple[str, ...] = ()
    # Whether a cell may be empty in a file that has the column.
    blanks: bool = False
    # The order in which to look for its names, if not its own name first.
    preferred: tuple[str, ...] = ()
    # The column whose cell is taken where this one's is empty.
    stand_in: str | None = None
    # Whether a column with our own name is the one that is meant, whatever stands beside it.
    own_name_decides: bool = True


@dataclass(frozen=True)
class Layout:
    name: str
    columns: tuple[Column, ...]
    # Columns of which a file needs at least one.
    one_of: tuple[str, ...] = ()
    keeps_others: bool = False
    # Whether two columns that could both be one of ours are refused, though other columns are kept.
    asks_which: bool = False
    # The fields of the TREC form, if there is one; None marks a field that is not read.
    trec: tuple[str | None, ...] = ()
    # Where a record may hold a whole list as `items`: the column that the list fills.
    listed: Literal["grade", "rank", "position"] | None = None

    # Kept with the other columns, but found as ours are: in any spelling, or by a rename.
    properties: tuple[str, ...] = ()
    # Columns that are read only where a rename names them.
    on_request: tuple[Column, ...] = ()

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*(column.name for column in (*self.columns, *self.on_request)), *self.properties]))

    def as_mapped(self, renames: Mapping[str, str]) -> "Layout":
        """With the columns that the renames ask for."""
        asked = [column for column in self.on_request if column.name in renames and column not in self.columns]
        if not asked:
            return self
        replaced = {column.name for column in self.columns if column.stand_in in {each.name for each in asked}}
        own = (replace(column, required=False) if column.name in replaced else column for column in self.columns)
        return replace(self, columns=(*own, *asked))

    def kept_as(self, theirs: str, renames: Mapping[str, str]) -> str:
        """The name under which one of the other columns is stored."""
        for ours in self.properties:
            if fold(theirs) == fold(renames.get(ours, ours)):
                return ours
            if theirs == ours:
                return f"{theirs} (own)"
        return theirs

    def with_column(self, column: Column) -> "Layout":
        return replace(self, columns=tuple(column if own.name == column.name else own for own in self.columns))

    @property
    def described(self) -> str:
        """With brackets around the columns that may be left out."""
        return ", ".join(each.name if each.required else f"[{each.name}]" for each in self.columns)

    def completed(self, table: pa.Table) -> pa.Table:
        """A table that has been read, with an empty column for each of ours that its input lacked."""
        for column in self.columns:
            if column.name not in table.column_names:
                table = table.append_column(column.name, pa.nulls(len(table), _ARROW_TYPES[column.kind]))
        return table

    def match(self, header: Sequence[str], renames: Mapping[str, str]) -> dict[str, int]:
        """The place in `header` of each of our columns that it has. `renames` maps ours to theirs."""
        folded: dict[str, list[int]] = {}
        for place, name in enumerate(header):
            folded.setdefault(fold(name), []).append(place)

        def places(name: str) -> list[int]:
            alike = folded.get(fold(name), [])
            return [place for place in alike if header[place] == name] or (alike if fold(name) else [])

        claimed = {c.name: places(renames[c.name]) for c in self.columns if c.name in renames}
        taken = {place for found in claimed.values() for place in found}
        matched = {}
        for column in self.columns:
            names = column.preferred or (column.name, *column.aliases)
            candidates = ([place for place in places(name) if place not in taken] for name in names)
            found = claimed.get(column.name) or next(filter(None, candidates), [])
            if len(found) > 1:
                raise InputError(f'the column "{header[found[0]]}" appears {len(found)} times. Remove all but one.')
            if found:
                matched[column.name] = found[0]
        # Whoever names the scores wants the lists ordered by them.
        if claimed.get("score") and not claimed.get("rank"):
            matched.pop("rank", None)
        return matched

    def ambiguous(self, header: Sequence[str], renames: Mapping[str, str]) -> dict[str, list[str]]:
        """Each of our columns that several of the header's could be, with their names."""
        places = self.match(header, renames)
        found = {}
        for column in self.columns:
            if (self.keeps_others and not self.asks_which) or column.preferred or column.name not in places:
                continue
            chosen = header[places[column.name]]
            is_ours = column.own_name_decides and fold(chosen) == fold(column.name)
            if is_ours or fold(chosen) == fold(renames.get(column.name, "")):
                continue
            meanings = {_meaning(name) for name in (column.name, *column.aliases)} - {_meaning(chosen)}
            unread = (name for place, name in enumerate(header) if place not in places.values())
            if rivals := [name for name in unread if _meaning(name) in meanings]:
                found[column.name] = [chosen, *rivals]
        return found

    def require_unambiguous(self, header: Sequence[str], renames: Mapping[str, str], file: str) -> None:
        for ours, names in self.ambiguous(header, renames).items():
            raise InputError(
                f'{file}: both "{names[0]}" and "{names[1]}" could be {ours}. '
                f"Pass --map {ours}={quote(names[0])} or --map {ours}={quote(names[1])}, or remove the other column."
            )

    def missing(self, matched: Collection[str]) -> list[Column]:
        return [c for c in self.columns if c.required and c.name not in matched and c.stand_in not in matched]

    def lacks(self, header: Sequence[str], options: ReadOptions) -> str | None:
        """What keeps `header` from being this layout's header, as a sentence."""
        matched = self.as_mapped(options.renames).match(header, options.renames)
        found = ", ".join(header[:30])
        for ours, theirs in () if options.shared else options.renames.items():
            candidates = header if ours in self.properties else [header[matched[ours]]] if ours in matched else []
            if fold(theirs) not in map(fold, candidates):
                return f'no column "{theirs}" to read as {ours}.{suggestion(theirs, header)} Found: {found}.'
        missing = [column.name for column in self.missing(matched)]
        is_ordered = self.listed == "rank" and options.ranks == "rows"
        if self.one_of and not is_ordered and not any(name in matched for name in self.one_of):
            missing.append(" or ".join(self.one_of))
        if not missing:
            return None
        if looks_like_data(header):
            return no_header(self, header)
        if len(header) == 1 and " " in header[0]:
            return (
                f"no columns were found in its header ({header[0][:80]}). Put commas, semicolons or tabs between them."
            )
        return (
            f"no column for {', '.join(missing)}. Found: {found}. "
            + self._advice(missing[0].split()[0], header)
            + ("" if matched else f" If the header is missing, name the columns with {_flag(self)}.")
        )

    def _advice(self, ours: str, header: Sequence[str]) -> str:
        mapping = f"Name yours with --map {ours}=THEIR_NAME."
        if ours == "rank":
            return (
                f"{mapping} For scores, write --map score=THEIR_NAME. "
                "If each list's rows are in order, best first, pass --ranks rows."
            )
        if ours == "type" and self.on_request:
            return f"{clicked_advice(header)} If a column has each row's type, name it with --map type=THEIR_NAME."
        return mapping


def clicked_advice(header: Sequence[str]) -> str:
    named = [name for name in header if "click" in fold(name)]
    theirs = quote(named[0]) if len(named) == 1 else "THEIR_NAME"
    return f"If each row is something shown, and a column says what was clicked, pass --map clicked={theirs}."


def looks_like_data(cells: Sequence[str]) -> bool:
    """Names are seldom numbers or dates, though pandas numbers the columns of a table that has none."""
    words = [word for cell in cells for word in re.split(r"::|\s+", cell) if word]
    numeric = sum(bool(re.fullmatch(r"[-+]?\d[\d.,:/TZ+-]*|[A-Za-z]{1,2}\d+(-\d)?", word)) for word in words)
    return 2 * numeric >= len(words) > 0 and words != [str(n) for n in range(len(words))]


def no_header(layout: Layout, first: Sequence[str]) -> str:
    width = len(first) if len(first) > 1 else len(re.split(r"::|\s+", first[0]))
    return (
        f"the header seems to be missing: the first row is {', '.join(first)[:80]}. Name each column in order, as in "
        f"{_flag(layout, width)}, with - for one that is not to be read. If need be, add --delimiter."
    ) + (" A last column named items takes the rest of the line." if layout.listed else "")


def _flag(layout: Layout, width: int = 0) -> str:
    names = [*(column.name for column in layout.columns if column.required), *layout.one_of[:1]]
    if layout.listed == "grade" and width > len(names):
        # Unlike a grade, a rating asks for --min-grade, so the example is safe to copy.
        names.append("rating")
    example = ",".join(names + ["-"] * min(width - len(names), 20))
    in_eval = {"grade": " (in eval, --truth-columns)", "rank": " (in eval, --run-columns)"}.get(layout.listed or "", "")
    return f"--columns {example}{in_eval}"


def is_index(name: str) -> bool:
    """The row numbers that pandas and R write."""
    return not name or name.startswith(("Unnamed: ", "__index_level_"))


@lru_cache(4096)
def fold(name: str) -> str:
    """`User ID`, `userId` and `user-id` are one name. So is `user_id:token`, as RecBole writes it."""
    name = name.removesuffix(":token").removesuffix(":float")
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold().replace("ı", "i"))


# Names for one thing, such as a search's id and its text. If a file has several, the first is read.
_USERS = ("user_id", "user")
_SEARCHES = ("query_id", "qid", "query", "query_text", "search_query", "search_term", "search", "keyword")


def _meaning(name: str) -> str:
    return next((names[0] for names in (_USERS, _SEARCHES) if fold(name) in map(fold, names)), fold(name))


_QUERY = Column("query_id", "id", required=True, aliases=(*_USERS, *_SEARCHES[1:]))
_ITEM = Column("item_id", "id", required=True, aliases=("item", "doc_id", "docno", "corpus_id"))
_USER = Column("user_id", "id", required=True, aliases=("user",), stand_in="anonymous_id")
_ANONYMOUS = Column("anonymous_id", "id", blanks=True)
GRADE = Column("grade", "grade", aliases=("relevance", "rel", "label", "rating", "score", "annotations"), blanks=True)
_RATERS = ("rater", "annotator", "assessor", "judge", "labeler", "labeller", "grader", "worker", "completed_by")
RATER = Column("rater", blanks=True, preferred=tuple(name + end for end in ("", "_id", "_name") for name in _RATERS))

TRUTH = Layout(
    "ground truth",
    (_QUERY, _ITEM, GRADE, RATER, Column("timestamp", "time", blanks=True)),
    trec=("query_id", None, "item_id", "grade"),
    listed="grade",
)
# A spreadsheet may have damaged the ids, so they are read as text and checked later.
LABELS = Layout(
    "labels",
    (
        *(replace(column, kind="text") for column in (_QUERY, _ITEM)),
        replace(GRADE, required=True),
        RATER,
        Column("pair", blanks=True),
        Column("timestamp", blanks=True),
    ),
    trec=TRUTH.trec,
    listed="grade",
)
RUN = Layout(
    "run",
    (_QUERY, _ITEM, Column("rank", "number"), Column("score", "score", blanks=True)),
    one_of=("rank", "score"),
    trec=("query_id", None, "item_id", None, "score", None),
    listed="rank",
)
SCORES = Layout(
    "scores",
    (
        Column("model", required=True),
        Column("metric", required=True),
        Column("value", "number", required=True),
        replace(_QUERY, required=False, blanks=True),
    ),
)
BUILT_IN_TYPES = ("exposure", "impression", "click", "save", "visit")
EVENTS = Layout(
    "events",
    (
        Column("timestamp", "time", required=True),
        _ANONYMOUS,
        _USER,
        Column("type", required=True, aliases=("event_type",), stand_in="clicked"),
        Column("event_id", "id", blanks=True),
        replace(_ITEM, required=False, blanks=True),
        Column("position", "position", blanks=True),
        Column("request_id", "id", blanks=True),
        Column("query_id", "id", blanks=True),
        Column("surface", blanks=True),
        Column("experiment", blanks=True),
        Column("variant", blanks=True),
        Column("model", blanks=True),
        Column("value", "number", blanks=True),
    ),
    keeps_others=True,
    listed="position",
    properties=("team", "propensity"),
    on_request=(Column("clicked", "flag", blanks=True),),
)
OUTCOMES = Layout(
    "outcomes", (Column("variant", required=True), _ANONYMOUS, replace(_USER, required=False)), keeps_others=True
)
USERS = Layout("users", (_ANONYMOUS, _USER, Column("valid_from", "time", blanks=True)), keeps_others=True)
# A log of events may serve as one: rows with no item are then left out.
INTERACTIONS = Layout(
    "interactions",
    (
        # In a log, query_id is a search, and the lists may as well be for its users.
        replace(_QUERY, own_name_decides=False),
        replace(_ITEM, blanks=True),
        Column("grade", "grade", aliases=("relevance", "rel", "label", "rating"), blanks=True),
        Column("type", aliases=("event_type",)),
        Column("timestamp", "time", blanks=True),
    ),
    trec=TRUTH.trec,
)


def interactions_of(query: str) -> Layout:
    """INTERACTIONS, where `query` says whether user_id or query_id is meant if a file has both."""
    names = (*_USERS, *_SEARCHES) if query in _USERS else (*_SEARCHES, *_USERS)
    return INTERACTIONS.with_column(replace(_QUERY, preferred=names))


ITEMS = Layout(
    "items",
    (
        replace(_ITEM, aliases=(*_ITEM.aliases, "id")),
        Column("title", aliases=("name",), blanks=True),
        Column("released", "time", aliases=("release_date", "released_at"), blanks=True),
        Column("text", blanks=True, preferred=("text", "description", "body", "contents", "content", "passage")),
        Column("image_url", blanks=True, preferred=("image_url", "image", "image_link", "picture", "thumbnail")),
    ),
    keeps_others=True,
    asks_which=True,
)
QUERIES = Layout(
    "queries",
    (
        replace(_QUERY, preferred=("query_id", "qid", "id", "topic_id", *_SEARCHES[2:], *_USERS)),
        Column("text", blanks=True, preferred=("text", "query_text", *_SEARCHES[2:], "question", "title")),
    ),
    keeps_others=True,
)
HISTORY = Layout(
    "history",
    (
        *(Column(name, required=True) for name in ("experiment", "side", "metric")),
        Column("lift", "lift", required=True),
        *(Column(name, "lift", blanks=True) for name in ("low", "high")),
    ),
)
WEIGHTS = Layout(
    "weights",
    (
        _QUERY,
        Column("weight", "number", required=True, aliases=("traffic", "count", "frequency", "searches", "impressions")),
    ),
)
PROPENSITIES = Layout(
    "propensities", (Column("position", "position", required=True), Column("propensity", "number", required=True))
)
POLICY = Layout(
    "policy",
    (
        replace(_QUERY, required=False),
        _ITEM,
        Column("position", "position", required=True),
        Column("probability", "number", required=True),
    ),
)
