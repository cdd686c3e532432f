"""Queries on single impressions, answered period by period. Only a period whose impressions changed is read again."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import pyarrow as pa

from pusula.data.engine.users.cohort import STRETCH, Cohort
from pusula.data.sources.source import days_within
from pusula.data.sources.sql import one_row, sent


def by_period(cohort: Cohort, query: Callable[[str], str], reads: Sequence[str] = ()) -> str:
    """SQL for a query's answers on periods that together have each impression that counts. The caller adds them up.

    `query` gets SQL for one period's impressions, each beside its user's columns. It must not give their `number`,
    which differs between sessions. `reads` names every other table that it reads.
    """
    log = cohort.log
    session = cohort.session
    keeper = log.keeper
    first = cohort.window.start - cohort.window.allowance

    def asked(start: int, end: int) -> str:
        return query(cohort.of_users(log.events("impressions", max(start, first), end)))

    def answer(stretches: range) -> pa.Table:
        return session.sql(asked(stretches.start * STRETCH, stretches.stop * STRETCH)).to_arrow_table()

    days = days_within(log.source.days("impressions"), first, log.end)
    if keeper is None or not keeper.is_worth_it(sum(day.events for day in days.values())) or not cohort.shown_digests:
        return f"({asked(first, log.end)})"
    question = query("impressions")
    contents = []
    for place, name in enumerate(reads):
        question = question.replace(name, f"read {place}")
        contents.append(one_row(session, f"SELECT sum(hash(whole_row)) FROM {name} whole_row"))
    digests = cohort.shown_digests
    answers = []
    for period in periods(min(digests), max(digests)):
        if shown := [digests[stretch] for stretch in period if stretch in digests]:
            subject = cohort.window.experiment, question, period
            answers.append(keeper.table(subject, (contents, shown), partial(answer, period)))
    return sent(session, "partials", pa.concat_tables(answers))


def periods(first: int, last: int) -> Iterator[range]:
    """Ranges that cover the numbers from `first` to `last`: the last alone, and ever longer ones before it.

    Each has a power of two as its length and ends at a multiple of it. So they are few, and as `last` grows, a long
    one is replaced only rarely.
    """
    yield range(last, last + 1)
    end = last
    while end > first:
        length = end & -end or end - first
        yield range(max(end - length, first), end)
        end -= length
