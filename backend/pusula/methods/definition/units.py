"""What variants are dealt to: users, or units such as accounts, households and sessions."""

import re
from typing import Annotated

from pydantic import AfterValidator

from pusula import phrasing
from pusula.methods.definition.fields import Name

USER = "user_id"
# Pusula's own columns say what an event is about, and not whose it is.
_OF_EVENTS = (
    "anonymous_id", "event_id", "timestamp", "type", "item_id", "position", "request_id", "query_id", "surface",
    "experiment", "variant", "model", "value",
)  # fmt: skip
_UNIT_WORDS = {
    "id", "uuid", "account", "household", "family", "org", "organisation", "organization", "company", "tenant",
    "workspace", "team", "customer", "store", "shop", "school", "city",
}  # fmt: skip
_SERVING_WORDS = {
    "model", "version", "build", "release", "variant", "variation", "experiment", "algo", "algorithm", "ranker",
    "index", "item", "product", "config", "layout", "template", "title", "label", "bucket", "hash", "host", "server",
    "pod", "served",
}  # fmt: skip


def _can_be_a_unit(name: str) -> str:
    if name in _OF_EVENTS or name.startswith("item."):
        raise ValueError(f"{name} cannot be a unit. Give user_id, or a column of your own such as account_id")
    return name


Unit = Annotated[Name, AfterValidator(_can_be_a_unit)]


def words_of(name: str) -> list[str]:
    """The words of a property's own name, such as "account" and "id" in `context.accountId`."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+", name.rpartition(".")[2])]


def names_a_unit(name: str) -> bool:
    """Whether a property is named as a unit usually is."""
    words = words_of(name)
    return bool(words) and (words[-1] in _UNIT_WORDS or words[-1].removesuffix("id") in _UNIT_WORDS)


def names_what_was_served(name: str) -> bool:
    """Such a property follows the variant, or is only a step in dealing it to single users."""
    return not _SERVING_WORDS.isdisjoint(words_of(name))


def singular(unit: str) -> str:
    """What sentences call one unit: "account" for account_id."""
    return " ".join(word for word in words_of(unit) if word not in ("id", "key", "uuid", "no")) or "unit"


def plural(unit: str) -> str:
    noun = singular(unit)
    if re.search(r"[^aeiou]y$", noun):
        return f"{noun[:-1]}ies"
    return f"{noun}es" if re.search(r"(s|x|ch|sh)$", noun) else f"{noun}s"


def count(number: int, unit: str) -> str:
    return phrasing.count(number, singular(unit), plural(unit))
