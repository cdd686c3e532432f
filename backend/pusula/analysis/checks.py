"""What a health check returns. One that cannot run returns what it needs, as text."""

from dataclasses import dataclass
from typing import Literal

from pusula import phrasing

STRAY_SHARE = 0.05


@dataclass(frozen=True)
class Seen:
    """What one check saw. `advice` is given only when something is wrong."""

    explanation: str
    advice: str | None = None
    level: Literal["warning", "alarm"] = "warning"
    exclude: str | None = None


def share_seen(count: int, of: int, fact: str, advice: str) -> Seen:
    share = count / of
    return Seen(f"{count:,} of {of:,} {fact} ({phrasing.percent(share)}).", advice if share > STRAY_SHARE else None)
