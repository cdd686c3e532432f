"""Lists and nested fields inside a record, taken apart into flat rows.

`items` is a list of ids, of objects or of pairs. A mapped column may be such a list too, or a path with dots. A path
that goes through a list gives a row for each of its members, unless that list holds keys with their values.
"""

import ast
import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pusula.data.readers.clicks import flags_of
from pusula.data.readers.grades import graded_rows
from pusula.data.readers.layouts import clicked_advice, fold
from pusula.data.readers.problems import quoted
from pusula.data.readers.reading import Reading
from pusula.data.readers.values import NO_ID, NO_VALUE, stored_ids
from pusula.errors import InputError
from pusula.phrasing import NO_ITEM

Record = dict[str, Any]

_APART = r"(?:\s*[,;|]\s*|\s+)"
# Ids of one shape, such as 10 11 or B01,B02. A title or a search is not taken for these.
_ID = r"[A-Za-z_-]{0,8}\d[\w-]*"
SEVERAL_IDS = rf"^{_ID}(?:{_APART}{_ID})+$"
LISTED_IDS = r"""(?s)^\s*(\[(\s*\]|\s*[\d'"\[{(-].*\]|[^\[\]]*,[^\[\]]*\])|\{.*[,:].*\}|\(\s*[\d'"(][^()]*,.*\))\s*$"""
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
_LONGEST_LITERAL = 1_000_000
_WHOLE_NUMBER = re.compile(r"\+?(\d{1,9})(\.0*)?")


class MovedRow(Record):
    """A list's item that release 0.2.0 put at another position."""

    def __init__(self, fields: Record, former_position: int) -> None:
        super().__init__(fields)
        self.former_position = former_position


def flat_rows(record: Record, reading: Reading, admit: Callable[[Record], None]) -> list[Record]:
    """`admit` sees each list, as `items`, before it is taken apart."""
    renames = reading.options.renames
    paths = {ours: theirs for ours, theirs in renames.items() if "." in theirs and theirs not in record}
    is_truth = reading.layout.listed == "grade"
    records = _along_paths(_opened(record, reading) if is_truth else record, paths, reading, admit)
    rows = [row for each in records for row in _item_by_item(each, reading, admit)]
    return [each for row in rows for each in _rater_by_rater(row, reading)] if is_truth else rows


def _opened(record: Record, reading: Reading) -> Record:
    """A labelling tool keeps what it was given in one object, beside its own fields."""
    objects = [name for name, value in record.items() if isinstance(value, dict)]
    if not objects or reading.has_columns(list(record)):
        return record
    holding = [name for name in objects if reading.has_columns([*record, *record[name].keys() - record.keys()])]
    return record[holding[0]] | record if len(holding) == 1 else record


def _rater_by_rater(row: Record, reading: Reading) -> list[Record]:
    nested = [name for name, value in row.items() if isinstance(value, list | dict)]
    if not nested:
        return [row]
    names, renames = list(row), reading.options.renames
    found = {ours: names[place] for ours, place in reading.layout.match(names, renames).items()}
    rater = found.get("rater", renames.get("rater", "rater"))
    row = row | {rater: str(row[rater])} if rater in nested else row
    return graded_rows(row, found["grade"], rater) if found.get("grade") in nested else [row]


def from_cell(cell: object, *, of_ids: bool = False) -> object:
    """A list or an object that was written into text as JSON, or by Python or NumPy. Other text stays as it is."""
    if not isinstance(cell, str):
        return cell
    text = cell.strip()
    if text[:1] + text[-1:] in ("[]", "{}", *(["()"] if of_ids else [])) and len(text) < _LONGEST_LITERAL:
        text = _NUMPY_SCALAR.sub(r"\1", text) if of_ids else text
        if of_ids and re.search(r"[\s,]\.\.\.[\s,]", text) and '"' not in text:
            raise InputError(f"{quoted(text)} is a list that was cut short when it was printed. Save it as JSON.")
        # NumPy leaves the commas out, and PostgreSQL writes {a,b}.
        if of_ids and not re.search(r"""[\[\]{}():"]""", text[1:-1]):
            return [each.strip("'") for each in re.findall(r"'[^']*'|[^\s,]+", text[1:-1])]
        for parse in (json.loads, ast.literal_eval):
            try:
                return list(found) if isinstance(found := parse(text), tuple) else found
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
        if of_ids:
            raise InputError(f"{quoted(text)} looks like a list, and is not valid JSON.")
    return (re.split(_APART, text) if text else []) if of_ids else cell


def _along_paths(
    record: Record, paths: Mapping[str, str], reading: Reading, admit: Callable[[Record], None]
) -> Iterator[Record]:
    lists: dict[str, list[Any]] = {}
    found, below = {}, {}
    # A list of keys and values is one of items only if the items are its keys.
    above, _, last = paths.get("item_id", "").rpartition(".")
    keyed_items = above if last in ("key", "name") else None
    for ours, path in paths.items():
        value, rest = _follow(record, path.split("."), by_key=path.rpartition(".")[0] != keyed_items)
        if rest:
            lists[path.removesuffix(f".{'.'.join(rest)}")], below[ours] = value, rest
        elif value is not None:
            found[path] = value
    # An empty list may be one of keys, and the record is an event all the same.
    lists = {place: members for place, members in lists.items() if members or _lists_rows(place, paths)}
    below = {ours: rest for ours, rest in below.items() if paths[ours].removesuffix(f".{'.'.join(rest)}") in lists}
    if len(lists) > 1:
        raise InputError(f"the mapped columns go through two lists, {' and '.join(map(quoted, lists))}. Map one.")
    if not lists:
        yield record | found
        return
    ((place, members),) = lists.items()
    shared = {name: value for name, value in record.items() if name != place} | found
    mapped = {rest[0] for rest in below.values()}
    rows = [
        {name: value for name, value in (member if isinstance(member, dict) else {}).items() if name not in mapped}
        | {paths[ours]: _leaf(member, rest) for ours, rest in below.items()}
        for member in members
    ]
    if ("item_id" in below or place == "items") and reading.layout.listed and "type" not in below:
        yield {"items": rows} | shared
    else:
        admit(shared | {"items": rows})
        yield from (shared | row for row in rows)


def _lists_rows(place: str, paths: Mapping[str, str]) -> bool:
    return any(paths.get(ours, "").startswith(f"{place}.") for ours in ("item_id", "type", "timestamp", "query_id"))


def _follow(value: object, steps: list[str], *, by_key: bool = True) -> tuple[Any, list[str]]:
    """The value at the end of a path; or the list that it meets, and the steps that are left."""
    for place, step in enumerate(steps):
        value = from_cell(value)
        if isinstance(value, list):
            if step.isdigit():
                value = value[int(step)] if int(step) < len(value) else None
            elif by_key and value and all(map(is_keyed, value)):
                value = next((each["value"] for each in value if step in (each.get("key"), each.get("name"))), None)
                value = _unwrapped(value) if place == len(steps) - 1 else value
            else:
                return value, steps[place:]
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value, []


def _leaf(member: object, steps: list[str]) -> object:
    """A list inside a list is no obstacle if only one of its members has the rest of the path."""
    value, rest = _follow(member, steps)
    if not rest:
        return value
    found = [leaf for each in value if isinstance(each, dict) and (leaf := _leaf(each, rest)) is not None]
    if len(found) > 1:
        raise InputError(f"{quoted('.'.join(steps))} goes through a list inside a list. Only one can be taken apart.")
    return found[0] if found else None


def is_keyed(member: object) -> bool:
    return isinstance(member, dict) and member.keys() in ({"key", "value"}, {"name", "value"})


def _unwrapped(value: object) -> object:
    """Google Analytics has a field for each type, of which one is set."""
    if isinstance(value, dict) and all(name.endswith("_value") for name in value):
        return next((each for each in value.values() if each is not None), None)
    return value


def _list_field(record: Record, reading: Reading) -> str | None:
    if not reading.layout.listed:
        return None
    if isinstance(record.get("items"), list | dict):
        return "items"
    lists = [name for name, value in record.items() if isinstance(value, list | dict)]
    place = reading.layout.match(lists, reading.options.renames).get("item_id") if lists else None
    return None if place is None else lists[place]


def _item_by_item(record: Record, reading: Reading, admit: Callable[[Record], None]) -> list[Record]:
    if (name := _list_field(record, reading)) is None:
        return [_with_flag(record, reading)]
    counted, renames, items = reading.layout.listed, reading.options.renames, record[name]
    shared = {field: value for field, value in record.items() if field != name}
    item_id, number = renames.get("item_id", "item_id"), "score" if counted == "rank" else "grade"
    if counted == "position":
        kinds = [field for field in record if fold(field) in (fold(renames.get("type", "type")), "eventtype")]
        if not kinds and "clicked" in renames:
            kinds, shared = ["type"], shared | {"type": "impression"}
        theirs = str(shared[kinds[0]]).strip() if kinds else ""
        if reading.options.types.get(theirs, theirs).lower() != "impression" or isinstance(items, dict):
            return [_action(record, name, item_id, reading)]
        if not items:
            # An empty list shows no item, and must not count as an impression. It still enrols its user.
            return [shared | dict.fromkeys(kinds, "exposure") | _no_clicks(shared, reading)]
    admit(shared | {"items": items})
    if not items and counted == "grade":
        return [shared | {item_id: NO_ITEM}]
    if isinstance(items, dict):
        return [shared | {item_id: item, number: value} for item, value in items.items()]
    if counted == "position":
        members = [_member(item, item_id, None, reading) for item in items]
        return _positioned(shared, _with_flags(members, shared, reading), reading)
    items = _with_numbers(items, shared, number, reading)
    rows = []
    for place, item in enumerate(items, 1):
        own = _member(item, item_id, number, reading)
        own = {"rank": own["position"]} | own if counted == "rank" and "position" in own else own
        has_score = "score" in own or renames.get("score") in own
        is_ordered = counted == "rank" and not has_score
        rows.append({**shared, "rank": place, **own} if is_ordered else shared | own)
    return rows


def _clicked_field(record: Record, reading: Reading) -> str | None:
    theirs = reading.options.renames.get("clicked")
    return next((name for name in record if fold(name) == fold(theirs)), None) if theirs else None


def _no_clicks(record: Record, reading: Reading) -> Record:
    return {name: False} if (name := _clicked_field(record, reading)) else {}


def _with_flags(members: list[Record], shared: Record, reading: Reading) -> list[Record]:
    """A list's `clicked` becomes a flag on each of its items."""
    if (name := _clicked_field(shared, reading)) is None:
        return members
    places = [reading.layout.match(list(own), reading.options.renames).get("item_id") for own in members]
    shown = [None if place is None else list(own.values())[place] for own, place in zip(members, places, strict=True)]
    clicked = shared[name] if shared[name] in shown else from_cell(shared[name], of_ids=True)
    return [own | {name: flag} for own, flag in zip(members, flags_of(shown, clicked), strict=True)]


def _with_flag(record: Record, reading: Reading) -> Record:
    """A row of one item may repeat all the items that were clicked in its list."""
    name = _clicked_field(record, reading)
    if name is None or not isinstance(record[name], list):
        return record
    place = reading.layout.match(list(record), reading.options.renames).get("item_id")
    if place is None:
        raise InputError(f"{quoted(name)} is a list. Name the list that was shown with --map item_id=THEIR_NAME.")
    item, *clicked = stored_ids([list(record.values())[place], *record[name]])
    return record | {name: item in clicked}


def _positioned(shared: Record, members: list[Record], reading: Reading) -> list[Record]:
    """The row's own position is where its list starts. An item that has a position keeps it."""
    top = reading.options.first_position
    mapped = reading.options.renames.get("position", "position")
    named = [name for name in (mapped, "position") if name in shared]
    named = named or [name for name in shared if fold(name) in (fold(mapped), "position")]
    if not named:
        return [{**shared, "position": place, **own} for place, own in enumerate(members, top)]
    # Under one spelling, an item's own position takes the place of the row's.
    field = mapped if fold(named[0]) == fold(mapped) else "position"
    shared = {field if name == named[0] else name: value for name, value in shared.items()}
    given = str(shared[field]).strip()
    is_given = bool(given) and given not in NO_ID and given.lower() not in NO_VALUE
    whole = _WHOLE_NUMBER.fullmatch(given if is_given else str(top))
    if whole is None or int(whole[1]) < top:
        # Every item gets the bad value, so the whole list is refused and no part of it is stored out of place.
        return [shared | own for own in members]
    start = int(whole[1])
    rows: list[Record] = []
    for place, own in enumerate(members):
        row = {**shared, field: start + place, **own}
        former = place + 1
        if fold(field) != "position":
            former = start - top + 1 if is_given else 0
        is_moved = field not in own and former != start - top + 1 + place
        rows.append(MovedRow(row, former) if is_moved else row)
    return rows


def _with_numbers(items: list[Any], shared: Record, number: str, reading: Reading) -> list[Any]:
    """A second list of the same length may have the items' scores or grades. It is taken out of `shared`."""
    pairs = [each for each in items if isinstance(each, list | tuple) and len(each) == 2]
    seconds = [second for _, second in pairs if type(second) is int]
    if number == "score" and len(seconds) > 2 and seconds in (list(range(n, n + len(items))) for n in (0, 1)):
        raise InputError("the second of each pair is read as a score, and these look like ranks. List only the ids.")
    theirs = reading.options.renames.get(number)
    for name in (name for name in (theirs, number, f"{number}s") if name and name in shared):
        if isinstance(values := from_cell(shared[name], of_ids=str(shared[name]).startswith("[")), list):
            if len(values) != len(items):
                raise InputError(f"{quoted(name)} has {len(values)} values for {len(items)} items.")
            del shared[name]
            item_id = reading.options.renames.get("item_id", "item_id")
            return [{item_id: item, theirs or number: value} for item, value in zip(items, values, strict=True)]
    return items


def _member(item: object, item_id: str, number: str | None, reading: Reading) -> Record:
    if isinstance(item, list | tuple) and len(item) == 2:
        # For an impression, a pair is as pusula.interleave returns it.
        second = number or ("team" if isinstance(item[1], str) else None)
        return {item_id: item[0]} | ({second: item[1]} if second else {})
    if not isinstance(item, dict):
        return {item_id: item}
    is_named = "id" not in item or "item_id" in reading.layout.match(list(item), reading.options.renames)
    return item if is_named else {item_id if field == "id" else field: value for field, value in item.items()}


def _action(record: Record, name: str, item_id: str, reading: Reading) -> Record:
    """A click that lists one item is on that item. An order of several stays one event."""
    items, renames = record[name], reading.options.renames
    if name != "items" and isinstance(items, dict):
        raise InputError(f"{quoted(name)} holds an object. Name its id, as in --map item_id={name}.id.")
    if name != "items" and len(items) > 1:
        advice = "" if "type" in reading.layout.match(list(record), renames) else f" {clicked_advice(list(record))}"
        raise InputError(f"only an impression can have a list in {quoted(name)}.{advice}")
    rest = record if name == "items" else {field: value for field, value in record.items() if field != name}
    named = {field: value for field, value in rest.items() if value not in (None, "")}
    if not isinstance(items, list) or len(items) != 1 or "item_id" in reading.layout.match(list(named), renames):
        return rest
    own = _member(items[0], item_id, None, reading)
    place = reading.layout.match(list(own), renames).get("item_id")
    rest = {field: value for field, value in rest.items() if fold(field) != fold(item_id)}
    return rest if place is None else rest | {item_id: list(own.values())[place]}
