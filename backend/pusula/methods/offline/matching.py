"""Notice a run whose ids are not those of the ground truth. Its scores would be 0 whatever its quality."""

import pyarrow as pa
import pyarrow.compute as pc

from pusula.methods.ranking.judged import JudgedRun
from pusula.methods.ranking.lists import places


def mismatch(name: str, lists: JudgedRun) -> str | None:
    """What to correct before the run can be scored. None if its ids match."""
    if not lists.lengths.any():
        return no_shared_query(name)
    if len(lists.row):
        return None
    listed = lists.run.items
    judged = lists.truth.items
    alike = places(_plain(listed), _plain(judged))
    if (places(listed, judged) >= 0).any() or (alike < 0).all():
        return None
    example = int((alike >= 0).argmax())
    return (
        f'{name} is not scored: it has the item "{listed[example]}" where the ground truth has '
        f'"{judged[alike[example]]}". Ids are text, so write them alike in both.'
    )


def no_shared_query(name: str) -> str:
    return f"{name} is not scored: it shares no query with the ground truth. Ids are text, so 007 is not 7."


def _plain(ids: pa.Array) -> pa.Array:
    """Without what spreadsheets and data frames change: case, leading zeros, and .0 after a whole number."""
    return pc.replace_substring_regex(pc.utf8_lower(ids), r"^0*(\d+)(\.0+)?$", r"\1")
