"""Alerts: a reversal, an invalid test, a harmed guardrail, a lift that turned or silence, each told once."""

from collections.abc import Iterator
from datetime import datetime

import sqlalchemy as sa

from pusula import phrasing
from pusula.actions.analysis import stored
from pusula.actions.analysis.answer import readings
from pusula.actions.analysis.inputs.inputs import fingerprint_of
from pusula.actions.analysis.result import Analysis
from pusula.actions.reports import formats, items
from pusula.actions.reports.document import Document, Section
from pusula.actions.reports.gathering import RECENT
from pusula.actions.reports.subscribing import is_same_owner
from pusula.data.store import deliveries, experiments, reports, results, subscriptions
from pusula.data.store.results import Stamp
from pusula.data.workspace import Workspace
from pusula.methods.definition.lifecycle import Experiment, Status
from pusula.methods.verdicts.verdict import Advice
from pusula.methods.verdicts.wording import VerdictKind, kind_of


class DueAlerts:
    """One worker's looks. An analysis that had nothing new to tell is not read again."""

    def __init__(self) -> None:
        self._quiet: dict[str, Stamp | None] = {}

    def __call__(self, connection: sa.Connection, now: datetime) -> Iterator[tuple[str, str]]:
        for experiment in (each for each in experiments.every(connection) if _is_watched(each, now)):
            key = experiment.spec.key
            if (stamp := results.analysis_stamp(connection, key)) == self._quiet.get(key):
                continue
            if news := _news(connection, experiment, stored.find_analysis(connection, key), now):
                yield key, fingerprint_of(sorted(news))
            else:
                self._quiet[key] = stamp


def raise_alerts(workspace: Workspace, key: str, now: datetime) -> None:
    with workspace.database.read() as connection:
        experiment, analysis = experiments.get(connection, key), stored.find_analysis(connection, key)
        news = _news(connection, experiment, analysis, now) if _is_watched(experiment, now) else {}
    if not (analysis and news):
        return
    message = formats.as_message(_document(experiment, analysis, news, workspace.settings.public_url))
    with workspace.database.write(reports.LOCK) as connection:
        if untold := sorted(news.keys() - reports.occasions(connection, key)):
            alert_id = reports.add_alert(connection, key, untold, message, now)
            for each in subscriptions.every(connection):
                if each.alerts and (each.owner is None or is_same_owner(each.owner, experiment.spec.owner)):
                    deliveries.owe(connection, each.id, "alert", alert_id, now)


def _is_watched(experiment: Experiment, now: datetime) -> bool:
    """An import of last year's tests alarms nobody."""
    if experiment.decision or not experiment.has_started(now):
        return False
    return now - RECENT < (experiment.end or (experiment.history[-1].at if experiment.has_outcomes else now))


def _news(
    connection: sa.Connection, experiment: Experiment, analysis: Analysis | None, now: datetime
) -> dict[str, str]:
    """What has not been told yet, by occasion. Each new silence is an occasion of its own."""
    if analysis is None:
        return {}
    kind, newest = kind_of(analysis.verdict), analysis.health.newest_event
    found = {f"guardrail {name}": f"harmed {name}" for name in analysis.verdict.harmed_guardrails}
    if kind is VerdictKind.REVERSAL:
        found["reversal"] = "is a reversal: the offline winner lost with users"
    if kind is VerdictKind.INVALID:
        found["invalid"] = "failed a health check and cannot be trusted"
    if since_day := analysis.health.losing_since:
        found["turn"] = f"has been losing since {since_day}"
    is_stale = any(check.code == "stale_data" and check.status == "warning" for check in analysis.health.checks)
    if is_stale and experiment.status(now) is Status.RUNNING:
        since = f" since {phrasing.moment(newest)}" if newest else ""
        found[f"silence{since}"] = f"has had no events{since}"
    told = reports.occasions(connection, experiment.spec.key)
    return {occasion: words for occasion, words in found.items() if occasion not in told}


def _document(experiment: Experiment, analysis: Analysis, news: dict[str, str], site: str | None) -> Document:
    spec, kind = experiment.spec, kind_of(analysis.verdict)
    finding = f"{spec.title or spec.key} {phrasing.listing(list(news.values()))}"
    if kind is VerdictKind.REVERSAL and analysis.verdict.advice is not Advice.CHECK:
        told = items.disagreement(experiment, analysis, site)
    else:
        faults = [check for check in analysis.health.checks if check.status in ("warning", "alarm")]
        facts = [(check.title, f"{check.explanation} {check.advice or ''}") for check in faults]
        told = items.item(spec, kind, site, items.finding(analysis), facts=[*facts, items.counted(analysis)])
    return Document(
        subject=items.subject_line(f"Pusula alert: {finding}", analysis.simulated),
        kicker="Pusula alert",
        finding=finding,
        summary=f"{analysis.verdict.recommendation} {readings.answer(analysis)}",
        simulated=analysis.simulated,
        sections=[Section("The experiment", [told])],
        footer=f"Events count up to {phrasing.moment(analysis.as_of)}. This alert is sent once.",
    )
