"""Whole lists. A request that continues another's positions is a further page of the same list."""

from pusula.engine.cohort import Cohort
from pusula.sources.sql import drop, key_of, table
from pusula.times import HOUR

_LONGEST_PAUSE = HOUR // 2
_IN_TURN = "(PARTITION BY user_key, surface, query_id ORDER BY opened, top, page ROWS UNBOUNDED PRECEDING)"
_PREVIOUS = _IN_TURN.replace(" ROWS UNBOUNDED PRECEDING", "")


def score_lists(cohort: Cohort) -> str:
    """A table of user_key, timestamp, surface, pages, reciprocal_rank and ndcg, with a row for each list.

    A list's time is that of its first impression. In its nDCG, each clicked position gains 1.
    """
    log, session = cohort.log, cohort.session

    def counted(rows: str) -> str:
        # A list that began before a user's history may still go on within it.
        counts = f"timestamp < {cohort.horizon} AND {cohort.window.on_counted_day}"
        return f"(SELECT * FROM {rows} JOIN {cohort.users} USING (user_key) WHERE {counts})"

    continues = f"top > lag(bottom) OVER {_PREVIOUS} AND opened <= lag(closed) OVER {_PREVIOUS} + {_LONGEST_PAUSE}"
    numbered = f"""
        SELECT user_key, surface, query_id, page, opened, sum(opens) OVER {_IN_TURN} AS turn FROM (
            SELECT *, CASE WHEN {continues} THEN 0 ELSE 1 END AS opens FROM (
                SELECT user_key, surface, page, min(query_id) AS query_id, min(timestamp) AS opened,
                       max(timestamp) AS closed, min(first_position) AS top, max(last_position) AS bottom
                FROM {counted(log.showings)} WHERE first_position IS NOT NULL GROUP BY 1, 2, 3
            )
        )
    """
    pages = table(
        session, "pages", f"SELECT *, {key_of('user_key', 'surface', 'query_id', 'turn')} AS list FROM ({numbered})"
    )
    query = f"""
        SELECT user_key, timestamp, surface, pages, coalesce(reciprocal_rank, 0) AS reciprocal_rank,
               coalesce(ndcg, 0) AS ndcg
        FROM (
            SELECT list, user_key, surface, min(opened) AS timestamp, count(*) AS pages FROM {pages} GROUP BY 1, 2, 3
        ) LEFT JOIN (
            SELECT list, 1 / min(position) AS reciprocal_rank,
                   sum(1 / log2(position + 1)) / sum(1 / log2(best_position + 1)) AS ndcg
            FROM (
                SELECT *, row_number() OVER (PARTITION BY list ORDER BY position) AS best_position FROM (
                    SELECT DISTINCT list, c.position FROM {counted(log.others)} c JOIN {pages} p
                      ON p.user_key = c.user_key AND p.page = c.page AND coalesce(p.surface = c.surface, true)
                    WHERE type = 'click' AND c.position IS NOT NULL
                )
            ) GROUP BY 1
        ) USING (list)
    """
    lists = table(session, "lists", query)
    drop(session, pages)
    return lists
