"""Whole lists. A request that continues another's positions is a further page of the same list."""

from pusula.data.engine.users.cohort import Cohort
from pusula.data.sources.sql import drop, key_of, one_row, table
from pusula.times import HOUR

_LONGEST_PAUSE = HOUR // 2
_IN_TURN = "(PARTITION BY user_key, surface, query_id, top IS NULL ORDER BY opened, top, page ROWS UNBOUNDED PRECEDING)"
_PREVIOUS = _IN_TURN.replace(" ROWS UNBOUNDED PRECEDING", "")


def score_lists(cohort: Cohort) -> str:
    """A table with a row for each list: its user_key, timestamp and surface, and each of the LIST_MEASURES.

    A list's time is that of its first impression. In its nDCG, each clicked position gains 1.
    """
    log = cohort.log
    session = cohort.session

    def counted(rows: str) -> str:
        # A list that began before a user's history may still go on within it.
        counts = f"timestamp < {cohort.horizon} AND {cohort.window.on_counted_day}"
        return f"(SELECT * FROM {rows} JOIN {cohort.users} USING (user_key) WHERE {counts})"

    numbered = f"""
        SELECT user_key, surface, query_id, page, opened, top, sum(opens) OVER {_IN_TURN} AS turn
        FROM {_pages(counted(log.empty_lists.showings if log.empty_lists else log.showings))}
    """
    pages = table(
        session,
        "pages",
        f"SELECT *, {key_of('user_key', 'surface', 'query_id', 'top IS NULL', 'turn')} AS list FROM ({numbered})",
    )
    query = f"""
        SELECT user_key, timestamp, surface, 1 AS lists, ranked_lists, 0 AS empty_lists,
               coalesce(reciprocal_rank, 0) AS reciprocal_rank, coalesce(ndcg, 0) AS ndcg
        FROM (
            SELECT list, user_key, surface, min(opened) AS timestamp, CAST(count(top) > 0 AS INT) AS ranked_lists
            FROM {pages} GROUP BY 1, 2, 3
        ) LEFT JOIN (
            SELECT list, 1 / min(position) AS reciprocal_rank,
                   sum(1 / log2(position + 1)) / sum(1 / log2(best_position + 1)) AS ndcg
            FROM (
                SELECT *, row_number() OVER (PARTITION BY list ORDER BY position) AS best_position FROM (
                    SELECT DISTINCT list, c.position FROM {counted(log.others)} c JOIN {pages} p
                      ON p.user_key = c.user_key AND p.page = c.page AND coalesce(p.surface = c.surface, true)
                    WHERE type = 'click' AND c.position IS NOT NULL AND top IS NOT NULL
                )
            ) GROUP BY 1
        ) USING (list)
    """
    if log.empty_lists:
        # Where no list has positions, a score of 0 for the empty ones would be the only score.
        (is_ranked,) = one_row(session, f"SELECT CAST(count(top) > 0 AS INT) FROM {pages}")
        empty = counted(log.empty_lists.table)
        query += f"UNION ALL SELECT user_key, timestamp, surface, 1, {is_ranked}, 1, 0, 0 FROM {empty}"
    lists = table(session, "lists", query)
    drop(session, pages)
    return lists


def first_pages(showings: str) -> str:
    """SQL for the user_key, timestamp, surface and model of each list that has an item."""
    return f"(SELECT user_key, opened AS timestamp, surface, model FROM {_pages(showings)} WHERE opens = 1)"


def _pages(showings: str) -> str:
    """SQL for each request, and whether it `opens` a list."""
    continues = f"top > lag(bottom) OVER {_PREVIOUS} AND opened <= lag(closed) OVER {_PREVIOUS} + {_LONGEST_PAUSE}"
    return f"""(
        SELECT *, CASE WHEN {continues} THEN 0 ELSE 1 END AS opens FROM (
            SELECT user_key, surface, page, min(query_id) AS query_id, min(model) AS model, min(timestamp) AS opened,
                   max(timestamp) AS closed, min(first_position) AS top, max(last_position) AS bottom
            FROM {showings} GROUP BY 1, 2, 3
        )
    )"""
