"""Each variant's rates on each day, and how far a metric moves without some days."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from pusula.data.engine.sums.facts import ACTIVITY, Fact
from pusula.data.engine.sums.population import Arms, MetricColumns, RatioColumns
from pusula.data.engine.sums.tallies import EventMetricTable, FactRatio, MetricTable
from pusula.data.engine.user_sums import UserTable
from pusula.data.engine.users.scope import Scope
from pusula.methods.definition.metrics import OnlineMetric
from pusula.methods.definition.tallies import Tally
from pusula.methods.stats.gaps import Cell


def daily_ratios(metrics: Iterable[OnlineMetric], scope: Scope, *, has_impressions: bool) -> dict[str, FactRatio]:
    """Each event type that the metrics use per impression, and impressions per active user, by name."""

    def count(event: str, where: Scope) -> Fact:
        return Fact(Tally(event), where)

    ratios = {"impressions per active user": FactRatio(count("impression", scope))} if has_impressions else {}
    for metric in metrics:
        own = scope.of(metric)
        for event in filter(None, [metric.action, metric.denominator.event if metric.denominator else None]):
            ratio = FactRatio(
                count(event, own), count("impression", replace(own, unplaced=True)) if has_impressions else None
            )
            name = f"{event} events per {'impression' if has_impressions else 'active user'}"
            name = name.replace("click events", "clicks").replace("save events", "saves")
            if event != "impression" and ratios.setdefault(name, ratio) != ratio:
                ratios[f"{name} on {', '.join(own.surfaces or ['all surfaces'])}"] = ratio
    return ratios


def daily_facts(ratios: Mapping[str, FactRatio]) -> list[Fact]:
    return [ACTIVITY, *(fact for ratio in ratios.values() for fact in ratio.facts)]


@dataclass(frozen=True)
class DailyRates:
    # By day and arm.
    active: dict[tuple[int, int], int]
    rates: dict[str, dict[tuple[int, int], Cell]]


def daily_rates(tallied: EventMetricTable, daily: UserTable, ratios: Mapping[str, FactRatio]) -> DailyRates:
    """Where there are units, those are what is active, and what varies."""
    source = str(daily)
    each_user = "1"
    if units := tallied.population.units:
        columns = dict.fromkeys(daily[fact] for ratio in ratios.values() for fact in ratio.facts)
        totals = "".join(f", sum({column}) AS {column}" for column in columns)
        source = f"(SELECT day, arm, unit, count(*) AS users {totals} FROM {units.beside(daily)} GROUP BY 1, 2, 3)"
        each_user = "users"
    sums = []
    for ratio in ratios.values():
        y = daily[ratio.top]
        d = daily[ratio.bottom] if ratio.bottom else each_user
        sums += [f"sum({each})" for each in (y, d, f"{y} * {y}", f"{y} * {d}", f"{d} * {d}")]
    query = f"SELECT day, arm, {', '.join(['count(*)', *sums])} FROM {source} GROUP BY 1, 2"
    rows = tallied.population.session.sql(query).fetchall()
    return DailyRates(
        {(day, arm): users for day, arm, users, *_ in rows},
        {
            name: {(row[0], row[1]): Cell(*map(float, row[3 + 5 * n : 8 + 5 * n])) for row in rows}
            for n, name in enumerate(ratios)
        },
    )


def with_and_without(whole: MetricTable, fewer: MetricTable, metric: str) -> Arms:
    """The same users' metric on all the days; and, as the earlier period, on fewer of them."""

    def quantities(tallied: MetricTable, names: str) -> str:
        columns = tallied.columns[metric]
        cells = zip(columns.during.expressions(), names, strict=True)
        return ", ".join(f"CASE WHEN {columns.eligible} THEN {sql} ELSE 0 END AS {name}" for sql, name in cells)

    both = f"""(
        SELECT * FROM (SELECT user_key, number, arm, phase, {quantities(whole, "yd")} FROM {whole.population.table})
        JOIN (SELECT user_key, {quantities(fewer, "xz")} FROM {fewer.population.table}) USING (user_key)
    )"""
    return replace(whole.population, table=UserTable(both)).arms(
        {0: MetricColumns(RatioColumns("y", "d"), RatioColumns("x", "z"))}
    )[0]
