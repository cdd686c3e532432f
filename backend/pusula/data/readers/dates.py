"""The ways in which people and programs spell a date and a time."""

import re
from datetime import UTC, datetime, timedelta, timezone

import pyarrow as pa
import pyarrow.compute as pc

from pusula.data.readers.layouts import fold
from pusula.data.readers.problems import quoted
from pusula.data.readers.raw import DateOrder

_ENGLISH = "January February March April May June July August September October November December".split()  # noqa: SIM905
_TURKISH = "Ocak Şubat Mart Nisan Mayıs Haziran Temmuz Ağustos Eylül Ekim Kasım Aralık".split()  # noqa: SIM905
_MONTHS = {"sept": 9} | {
    fold(spelling): number
    for names in (_ENGLISH, _TURKISH)
    for number, name in enumerate(names, 1)
    for spelling in (name, name[:3])
}
_YEAR_LAST = r"^(?P<first>\d\d?)(?P<sign>[-/.])(?P<second>\d\d?)[-/.](?P<year>\d{4}|\d\d)(?P<rest>$|[ T,].*)"
_DAY_NAME = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY, _MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<month>[^\W\d]+)\.?"
_DATES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)(?P<rest>$|[ T,_].*)",
        rf"{_DAY_NAME}{_DAY}[-/ ]{_MONTH},?[-/ ](?P<year>\d{{4}}|\d\d)(?P<rest>$|[ ,:].*)",
        rf"{_DAY_NAME}{_MONTH} {_DAY},? (?P<year>\d{{4}})(?P<rest>$|[ ,].*)",
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)(?P<rest>\d{6}|\d{4})",
    )
]
_TIME = re.compile(
    r"""[T,_:]?\ ?(?:at\ )?
    (?:(?P<hour>\d\d?)[:.]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?
       \ ?(?P<half>[ap]\.?m\.?|öö|ös)?)?
    \ ?(?P<utc>z|utc|gmt)?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?:\ ?(?:[(\[].*[)\]]|[a-z]+))?)?""",
    re.IGNORECASE | re.VERBOSE,
)
_LAST_YEAR_OF_THIS_CENTURY = 68


def read_moment(cell: str, order: DateOrder | None) -> datetime:
    """The result has a zone only if the cell names one. Raises ValueError with the cause."""
    try:
        # Python would take the 14 digits of 20260304093000 for a date, a separator and 5 digits of a time.
        if not (cell.isdigit() and len(cell) > 8):
            return datetime.fromisoformat(cell)
    except ValueError:
        pass
    spelled = " ".join(cell.split())
    date = _date(spelled, order)
    time = _TIME.fullmatch(date[3]) if date else None
    if date and time:
        try:
            return _moment(*date[:3], time)
        except ValueError:
            read = {"dmy": ", with the day first", "mdy": ", with the month first", None: ""}
            how = read[order] if re.match(_YEAR_LAST, spelled) else ""
            raise ValueError(f"{quoted(cell)} is no real date and time{how}.") from None
    if date and (zone := re.search(r" ([A-Z]{3,5}|\w+/\w+)$", spelled)):
        raise ValueError(f"{quoted(cell)} names its zone as {zone[1]}. Write an offset instead, such as +03:00.")
    raise ValueError(f"{quoted(cell)} is not a time. Write it as 2026-11-02 09:30:00 or as epoch seconds.")


def orders_shown(text: pa.Array) -> dict[DateOrder, str]:
    """For each order, a cell that makes sense in no other. 14/03/26 shows none: it could have its year first."""
    if not _may_have_year_last(text):
        return {}
    month, late = "(0?[1-9]|1[0-2])", r"(1[3-9]|2\d|3[01])"
    patterns: dict[DateOrder, str] = {
        "dmy": rf"^{late}([-/.]{month}[-/.]\d{{4}}|\.{month}\.\d\d)($|[ T,])",
        "mdy": rf"^{month}[-/.]{late}[-/.](\d{{4}}|\d\d)($|[ T,])",
    }
    rows = {order: pc.index(pc.match_substring_regex(text, p), True).as_py() for order, p in patterns.items()}
    return {order: text[row].as_py() for order, row in rows.items() if row >= 0}


def needs_order(text: pa.Array, *, dotted: bool) -> pa.Array | None:
    """Which cells cannot be read without an order. Unless `dotted`, 03.04.2026 can: it has the day first."""
    if not _may_have_year_last(text):
        return None
    days = pc.replace_substring_regex(text, "(?s)[ T,].*", "")
    cells = pc.unique(days).drop_null().to_pylist()
    doubtful = [cell for cell in cells if (parts := re.match(_YEAR_LAST, cell)) and _is_doubtful(parts, dotted)]
    return pc.is_in(days, pa.array(doubtful, pa.string()))


def doubt(cell: str) -> str:
    first, second, year = re.findall(r"\d+", cell)[:3]
    if len(year) == 2:
        return "could have the day, the month or the year first"
    return f"could be {int(first)} {_ENGLISH[int(second) - 1]} or {int(second)} {_ENGLISH[int(first) - 1]}"


def year_first(text: pa.Array, order: DateOrder) -> pa.Array:
    """Respell a column of 3/4/2026 9:30 as ISO, so that Arrow can convert it. Other cells are left as they are."""
    day, month = (r"\1", r"\2") if order == "dmy" else (r"\2", r"\1")
    text = pc.replace_substring_regex(text, r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})\b", rf"\3-0{month}-0{day}")
    text = pc.replace_substring_regex(text, r"^(\d{4})-0?(\d\d)-0?(\d\d)\b", r"\1-\2-\3")
    return pc.replace_substring_regex(text, r"^(.{10}) (\d:)", r"\1 0\2")


def _may_have_year_last(text: pa.Array) -> bool:
    return bool(pc.match_substring_regex(text, r"^\d\d?[-/.]").true_count)


def _is_doubtful(parts: re.Match[str], dotted: bool = False) -> bool:
    first, second = int(parts["first"]), int(parts["second"])
    if (parts["sign"] == "." and not dotted) or not (first and 1 <= second <= 12):
        return False
    return len(parts["year"]) == 2 or (first <= 12 and first != second)


def _date(cell: str, order: DateOrder | None) -> tuple[int, int, int, str] | None:
    """The year, month and day, and the rest of the cell."""
    if parts := re.match(_YEAR_LAST, cell):
        if not order and _is_doubtful(parts):
            raise ValueError(f"{quoted(cell)} {doubt(cell)}. Write it as 2026-11-02.")
        first, second = int(parts["first"]), int(parts["second"])
        month, day = (first, second) if order == "mdy" or (not order and second > 12) else (second, first)
    elif parts := next(filter(None, (pattern.fullmatch(cell) for pattern in _DATES)), None):
        if not (parts["month"].isdecimal() or fold(parts["month"]) in _MONTHS):
            return None
        month, day = _MONTHS.get(fold(parts["month"])) or int(parts["month"]), int(parts["day"])
    else:
        return None
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 2000 if year <= _LAST_YEAR_OF_THIS_CENTURY else 1900
    return year, month, day, parts["rest"]


def _moment(year: int, month: int, day: int, time: re.Match[str]) -> datetime:
    hour, minute, second = (int(time[part] or 0) for part in ("hour", "minute", "second"))
    if time["half"]:
        if hour > 12:
            raise ValueError
        hour = hour % 12 + (12 if time["half"].lower().startswith(("p", "ös")) else 0)
    zone = UTC if time["utc"] else None
    if time["sign"]:
        offset = timedelta(hours=int(time["hours"]), minutes=int(time["minutes"] or 0))
        zone = timezone(-offset if time["sign"] == "-" else offset)
    return datetime(year, month, day, hour, minute, second, int((time["fraction"] or "")[:6].ljust(6, "0")), zone)
