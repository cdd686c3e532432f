"""Numbers as they are written for people, the same in the terminal, in sentences and on pages."""

import math
import os
from collections.abc import Iterable, Sequence
from datetime import datetime

MISSING = "n/a"
# In a ground truth, the item of a row that only says that its query exists.
NO_ITEM = "(no item)"


def number(value: float | None, digits: int = 4) -> str:
    if value is None:
        return MISSING
    if abs(value) >= 10 ** (digits - 1):
        return f"{value:,.0f}"
    if 0 < abs(value) < 1e-6:
        return f"{value:.1e}"
    magnitude = math.floor(math.log10(abs(value))) if value else 0
    return f"{value:.{digits - 1 - magnitude}f}"


def signed(value: float) -> str:
    """An estimate of a change, to three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:+,.0f}" if abs(rounded) >= 10 else f"{rounded:+.2g}"


def percent(share: float | None) -> str:
    if share is None:
        return MISSING
    return f"{share:.2%}" if 0 < abs(share) < 0.001 else f"{share:,.1%}"


def lift(share: float | None) -> str:
    return ("+" if share is not None and share > 0 else "") + percent(share)


def lift_interval(bounds: tuple[float, float] | None) -> str:
    return MISSING if bounds is None else f"{lift(bounds[0])} to {lift(bounds[1])}"


def lift_with_interval(share: float | None, bounds: tuple[float, float] | None) -> str:
    return lift(share) + (f" ({lift_interval(bounds)})" if bounds else "")


def chance(share: float) -> str:
    """A forecast is never certain."""
    return "over 99%" if share > 0.99 else "under 1%" if share < 0.01 else f"{share:.0%}"


def p_value(p: float | None) -> str:
    if p is None:
        return MISSING
    return "<0.0001" if p < 0.0001 else f"{p:.4f}"


def count(n: int, singular: str, plural: str | None = None) -> str:
    return f"{n:,} {singular if n == 1 else plural or singular + 's'}"


def roughly(n: int) -> int:
    """Round up to two significant digits: an estimate should not look exact."""
    step = 10 ** max(len(str(n)) - 2, 0)
    return int(math.ceil(n / step) * step)


def listing(words: Sequence[str]) -> str:
    return "".join(words) if len(words) < 2 else f"{', '.join(words[:-1])} and {words[-1]}"


def some(words: Iterable[str], most: int = 5) -> str:
    listed = list(words)
    return listing(listed if len(listed) <= most else [*listed[: most - 1], f"{len(listed) - most + 1:,} more"])


def moment(when: datetime | None) -> str:
    if when is None:
        return MISSING
    at_midnight = (when.hour, when.minute, when.second) == (0, 0, 0)
    return f"{when:%Y-%m-%d}" if at_midnight else f"{when:%Y-%m-%d %H:%M} UTC"


def told_apart(names: Iterable[str], width: int) -> dict[str, str]:
    """Each name in about `width` characters. It keeps both ends, or else the place where it differs from the rest."""
    listed, half = list(dict.fromkeys(names)), (width - 1) // 2
    short = {name: name if len(name) <= width else f"{name[:half]}…{name[-half:]}" for name in listed}
    alike: dict[str, list[str]] = {}
    for name in listed:
        alike.setdefault(short[name], []).append(name)
    for group in (group for group in alike.values() if len(group) > 1):
        start = max(len(os.path.commonprefix(group)) - 4, 0)  # noqa: RUF071
        middles = [f"{name[: width // 4]}…{name[start : start + width - width // 4 - 2]}…" for name in group]
        for number, (name, middle) in enumerate(zip(group, middles, strict=True), 1):
            short[name] = middle if middles.count(middle) == 1 else f"{middle[:-4]}… {number}"
    return short
