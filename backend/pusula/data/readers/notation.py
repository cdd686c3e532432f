"""How an input writes numbers and dates. 1,250 and 03/04/2026 are read by what its other cells show."""

import pyarrow as pa
import pyarrow.compute as pc

from pusula.data.readers import dates
from pusula.data.readers.problems import quoted
from pusula.data.readers.raw import DateOrder, DecimalMark, Numerals, ReadOptions
from pusula.data.readers.values import may_hold, without_spaced_groups
from pusula.errors import InputError

_MARKS: dict[DecimalMark, tuple[str, str]] = {"point": (r"\.", ","), "comma": (",", r"\.")}
_GROUPS = r"[1-9]\d{{0,2}}({}\d{{3}})"
_ENOUGH = 1000


class DoubtError(InputError):
    """A cell that can be read in two ways. Setting such rows aside would bias the rest, so the input is refused."""

    def __init__(self, cells: pa.Array, mask: pa.Array, cause: str) -> None:
        self.row: int = pc.index(mask, True).as_py()
        super().__init__(f"{quoted(cells[self.row])} {cause}")


class Notation:
    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._marks: dict[str, DecimalMark] = {}
        # A date that can only be read in each order.
        self._orders: dict[DateOrder, str] = {}

    def watch_numbers(self, column: str, text: pa.Array) -> None:
        """A column's mark is the one that most of its first telling cells have."""
        if self._options.decimal or column in self._marks:
            return
        if not may_hold(text, ","):
            if not may_hold(text, "."):
                return
            if _showing(text[:_ENOUGH], "point"):
                self._marks[column] = "point"
                return
        text = without_spaced_groups(text)
        counts = {mark: _showing(text, mark) for mark in _MARKS}
        if any(counts.values()):
            self._marks[column] = max(counts, key=lambda mark: counts[mark])

    def mark(self, column: str, text: pa.Array, numerals: Numerals) -> DecimalMark:
        if known := self._options.decimal or self._marks.get(column):
            return known
        if len(shown := set(self._marks.values())) == 1:
            return shown.pop()
        signs = ",." if numerals == "semicolons" or shown else ","
        if any(may_hold(text, sign) for sign in signs):
            doubtful = pc.match_substring_regex(text, f"^[-+]?{_GROUPS.format(f'[{signs}]')}$")
            if doubtful.true_count:
                cause = "could have a decimal mark or a thousands separator. Pass --decimal point or --decimal comma."
                raise DoubtError(text, doubtful, cause)
        return "point"

    def watch_dates(self, text: pa.Array) -> None:
        if not self._options.date_order:
            self._orders = dates.orders_shown(text) | self._orders

    def order(self, text: pa.Array) -> DateOrder | None:
        if self._options.date_order or len(self._orders) == 1:
            return self._options.date_order or next(iter(self._orders))
        doubtful = dates.needs_order(text, dotted=bool(self._orders))
        if doubtful is None or not doubtful.true_count:
            return None
        cause = dates.doubt(text[pc.index(doubtful, True).as_py()].as_py())
        if self._orders:
            both = " and ".join(map(quoted, self._orders.values()))
            raise DoubtError(text, doubtful, f"{cause}, as the file has both {both}. Write its dates one way.")
        raise DoubtError(text, doubtful, f"{cause}. Pass --date-order dmy or mdy.")


def _showing(text: pa.Array, mark: DecimalMark) -> int:
    """The cells that make sense only with this decimal mark."""
    sign, other = _MARKS[mark]
    grouped = _GROUPS.format(other)
    fits = pc.match_substring_regex(text, rf"^[-+]?((\d*|{grouped}+){sign}\d+([eE][-+]?\d+)?|{grouped}{{2,}})$")
    count: int = pc.and_not(fits, pc.match_substring_regex(text, f"^[-+]?{_GROUPS.format(sign)}$")).true_count
    return count
