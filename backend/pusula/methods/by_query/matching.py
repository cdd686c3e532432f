"""Which logged queries are the same query, and which query of the offline side each is."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pusula.methods.ranking.lists import Codes

# The code of the traffic that names no query.
NO_QUERY = 0


def folded(text: str) -> str:
    """A search without its case and spacing. Folding the Turkish İ leaves a dot, which goes too."""
    plain = text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold().replace("i\u0307", "i")
    return " ".join(plain.split())


class Lookup:
    """Finds a logged query among known ones: by its id, or else by the folded id or text."""

    def __init__(self, ids: Sequence[str], texts: Mapping[str, str], *, folds: bool) -> None:
        self._exact = {each: place for place, each in enumerate(ids)}
        self._folded: dict[str, int] = {}
        if folds:
            described = [(texts[each], place) for each, place in self._exact.items() if each in texts]
            for name, place in (*self._exact.items(), *described):
                self._folded.setdefault(folded(name), place)

    def place(self, query: str) -> int:
        """Its place among the ids, or −1."""
        if query in self._exact:
            return self._exact[query]
        return self._folded.get(folded(query), -1) if self._folded else -1


@dataclass(frozen=True)
class QueryCodes:
    """A number for each distinct query. The first is NO_QUERY."""

    of_spellings: Codes
    # By code: what to call the query, and its place among the offline queries or −1.
    names: list[str]
    offline_place: Codes


def code_queries(
    spellings: Sequence[str], offline: Sequence[str], texts: Mapping[str, str], *, folds: bool
) -> QueryCodes:
    """Give the spellings of one query one code. The commonest spelling must come first.

    A query is called by its offline id. Failing that, by its folded form if anyone typed that, or its commonest.
    """
    known = Lookup(offline, texts, folds=folds)
    codes: dict[int | str, int] = {}
    names = [""]
    places = [-1]
    of_spellings = []
    for spelling in spellings:
        place = known.place(spelling)
        key = place if place >= 0 else folded(spelling) if folds else spelling
        code = codes.setdefault(key, len(names))
        if code == len(names):
            names.append(offline[place] if place >= 0 else spelling)
            places.append(place)
        elif key == spelling:
            names[code] = spelling
        of_spellings.append(code)
    return QueryCodes(np.array(of_spellings, np.int32), names, np.array(places, np.int32))
