"""What the weekly report says."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta

from pusula import phrasing
from pusula.actions.analysis.causes.registry import cause_name
from pusula.actions.analysis.result import Analysis
from pusula.actions.reports import items
from pusula.actions.reports.document import Document, Item, Section
from pusula.actions.reports.gathering import Gathered, Standing
from pusula.actions.reports.product import product_section
from pusula.actions.reports.subscribing import is_same_owner, unknown_owner
from pusula.actions.reports.unsettled import truths_of
from pusula.methods.definition.lifecycle import Status
from pusula.methods.verdicts.sides import Outcome
from pusula.methods.verdicts.verdict import Advice
from pusula.methods.verdicts.wording import VerdictKind, kind_of

# A section tells of this many experiments in full, and names the rest.
_IN_FULL = 25
_RECORDS = 2


class Weekly:
    def __init__(self, gathered: Gathered, owner: str | None, site: str | None) -> None:
        self._gathered, self._owner, self._site = gathered, owner, site
        self._all = [each for each in gathered.standings if self._is_theirs(each.experiment.spec.owner)]
        self._analysed = [(each, each.analysis) for each in self._all if each.analysis]
        self._to_decide = sorted((each for each in self._all if each.needs_decision), key=self._urgency)
        self._changed = [
            (each, analysis)
            for each, analysis in self._analysed
            if each.kind is not each.before and not (each.kind.says_nothing and (each.before or each.kind).says_nothing)
        ]
        self._disagreeing = [(each, analysis) for each, analysis in self._analysed if each.kind.is_disagreement]
        self._running = [each for each in self._all if each.status is Status.RUNNING]
        self._problems = self._find_problems()

    def document(self) -> Document:
        gathered, week = self._gathered, self._gathered.week
        sections = [
            self._decisions(),
            product_section(gathered.product, self._site),
            _section("Verdicts that changed", [self._change(*each) for each in self._changed]),
            self._disagreements(),
            _section("Running tests", [self._progress(each) for each in self._running]),
            _section("Decisions taken", [item for each in self._all if (item := self._decided(each))]),
            self._unsettled(),
            _section("Data problems", self._problems),
            self._track_record(),
        ]
        sunday, finding = week.monday + timedelta(days=6), self._finding()
        days = f"{_day(week.monday)} to {_day(sunday)} {sunday.year}"
        whose = f" · experiments of {self._owner}" if self._owner else ""
        so_far = " so far" if gathered.as_of < week.end else ""
        needed = len(self._to_decide)
        also = f"; {phrasing.count(needed, 'decision')} needed" if needed else ""
        return Document(
            subject=items.subject_line(f"{finding}{also} (Pusula {week})", gathered.simulated),
            kicker=f"Pusula weekly report · {week}{so_far} · {days}{whose}",
            finding=finding,
            summary=self._summary(),
            simulated=gathered.simulated,
            sections=[section for section in sections if section.items or section.note],
            footer=(
                f"Events count up to {gathered.as_of.astimezone(week.zone):%Y-%m-%d %H:%M} ({week.zone.key}). "
                "Offline is a model's score on past data; online is what users did in the test. The range in "
                "brackets is the confidence interval. A cause is consistent with the data, and not proven."
            ),
        )

    def _urgency(self, each: Standing) -> tuple[bool, bool, bool]:
        """Harm comes first, and most of all while users still get it. Then comes what is news."""
        analysis = each.analysis
        does_harm = analysis is not None and bool(
            analysis.verdict.harmed_guardrails
            or analysis.health.losing_since
            or (Outcome.WORSE in analysis.outcomes.values() and analysis.verdict.advice is not Advice.CHECK)
        )
        return not does_harm, not (does_harm and each.status is Status.RUNNING), each.kind is each.before

    def _finding(self) -> str:
        for each in self._to_decide:
            if analysis := each.analysis:
                return f"{_title(each)}: {analysis.verdict.recommendation.rstrip('.')}{_why(analysis)}"
        for each, analysis in (self._changed or self._disagreeing)[:1]:
            return f"{_title(each)}: {items.finding(analysis).rstrip('.')}"
        if unknown_owner(self._owner, self._gathered.owners):
            return f'No experiment has the owner "{self._owner}"'
        if self._problems:
            return f"No new verdict, but {phrasing.count(len(self._problems), 'data problem')}"
        return "A quiet week: nothing changed, and nothing new needs a decision"

    def _summary(self) -> str:
        if unknown := unknown_owner(self._owner, self._gathered.owners):
            return f"{unknown} So this report covers none. An admin can change the subscription under Settings."
        counts = (
            (len(self._to_decide), "decision is needed", "decisions are needed"),
            (len(self._changed), "verdict changed", "verdicts changed"),
            (len(self._disagreeing), "offline result disagrees with users", "offline results disagree with users"),
            (len(self._running), "test is running", "tests are running"),
            (len(self._problems), "data problem is open", "data problems are open"),
        )
        said = [phrasing.count(*each) for each in counts if each[0]]
        return f"{phrasing.listing(said)}." if said else "No test was running at the end of the week."

    def _decisions(self) -> Section:
        section = replace(
            _section("Decisions needed", [self._decision(each) for each in self._to_decide]), is_urgent=True
        )
        old = [(each.spec, kind) for each, kind in self._gathered.forgotten if self._is_theirs(each.spec.owner)]
        if not old:
            return section
        names = phrasing.some(f"{spec.key} ({kind.label.lower()})" for spec, kind in old)
        note = f"{section.note or ''} Ended over four weeks ago, with no decision on record: {names}."
        return replace(section, note=note.strip())

    def _decision(self, each: Standing) -> Item:
        analysis, end = each.analysis, each.experiment.end
        state = "It is still running." if each.status is Status.RUNNING else "It has ended."
        if end and end <= self._gathered.as_of:
            state = f"It ended on {self._day_before(end)}."
        if analysis is None:
            return self._item(each, f"{state} It could not be analysed.")
        verdict = analysis.verdict
        facts = [("Why", verdict.reason)]
        if verdict.impact:
            facts.append(("How much", verdict.impact.describe(analysis.provenance.spec.labels[verdict.impact.variant])))
        if analysis.offline and verdict.advice is not Advice.CHECK:
            facts.append(("Offline and online", verdict.summary))
        facts += [*items.other_metrics(analysis), *items.next_step(analysis), items.counted(analysis)]
        if verdict.advice is Advice.SHIP:
            facts += [(f"Shipping {one.variant}", one.summary) for one in each.shrunk if one.measured > 0]
        # The section on disagreements has their causes.
        found = [cause for cause in analysis.causes if cause.status == "found" and not each.kind.is_disagreement]
        facts += [
            (cause_name(cause.code), cause.evidence) for cause in found[:1] if cause.evidence[:60] not in verdict.reason
        ]
        return self._item(each, f"{verdict.recommendation} {state}", [*facts, *items.amendments(each.experiment)])

    def _change(self, each: Standing, analysis: Analysis) -> Item:
        # The other sections say it for the experiments that they have.
        is_told = each.needs_decision or each.kind.is_disagreement or each.status is Status.RUNNING
        facts = [] if is_told else [items.counted(analysis)]
        if each.before is None or each.before is VerdictKind.WAITING:
            return self._item(each, f"Its first verdict. {each.kind.meaning}", facts)
        return self._item(
            each, f"Last week: {each.before.label.lower()}. Now: {each.kind.label.lower()}. {each.kind.meaning}", facts
        )

    def _disagreements(self) -> Section:
        shown, rest = self._disagreeing[:_IN_FULL], self._disagreeing[_IN_FULL:]
        told = [items.disagreement(each.experiment, analysis, self._site) for each, analysis in shown]
        return Section(
            "Where offline and online disagree", told, _others([each.experiment.spec.key for each, _ in rest])
        )

    def _progress(self, each: Standing) -> Item:
        if each.analysis is None:
            return self._item(each, "It could not be analysed.")
        outlook, end = each.analysis.outlook, each.experiment.spec.end
        facts = [("Planned end", self._day_before(end))] if end else []
        if not each.needs_decision:
            facts += [("So far", each.analysis.verdict.reason), *items.next_step(each.analysis)]
        facts += [items.counted(each.analysis), *([] if each.needs_decision else items.amendments(each.experiment))]
        ahead = "It has since been decided." if each.experiment.decision else outlook.summary
        return self._item(each, f"{phrasing.count(each.analysis.users, 'user')} so far. {ahead}", facts)

    def _decided(self, each: Standing) -> Item | None:
        if (decision := each.experiment.decision) is None:
            return None
        expected = [("To expect", one.summary) for one in each.shrunk if one.variant == decision.variant]
        late = [("Decided", "After the end of this week.")] if decision.at >= self._gathered.as_of else []
        return self._item(each, decision.describe(), [*late, *expected, *items.amendments(each.experiment)])

    def _find_problems(self) -> list[Item]:
        found = []
        for each in self._all:
            if each.failure:
                found.append(self._item(each, f"It could not be analysed. {each.failure}"))
            checks = each.analysis.health.checks if each.analysis and not each.experiment.decision else []
            if faults := [check for check in checks if check.status in ("warning", "alarm")]:
                first, *others = sorted(faults, key=lambda check: check.status != "alarm")
                facts = [("To do", first.advice or ""), *(("Also", check.explanation) for check in others)]
                found.append(self._item(each, first.explanation, facts))
        for bad in [] if self._owner else self._gathered.set_aside:
            text = f"{phrasing.count(bad.set_aside, 'row')} set aside on {self._day_before(bad.created_at)}."
            link = self._site and f"{self._site.rstrip('/')}/data/imports/{bad.id}"
            found.append(Item(title=f"Import {bad.id} ({phrasing.some(bad.files, 2)})", text=text, link=link))
        return found

    def _unsettled(self) -> Section:
        in_use = truths_of([each.experiment.spec for each in self._all])
        boards = [each for each in self._gathered.unsettled if self._owner is None or each.truth in in_use]
        return _section("Offline comparisons that need labels", [each.item(self._site) for each in boards])

    def _track_record(self) -> Section:
        link = self._site and f"{self._site.rstrip('/')}/track-record"
        told = [
            Item(title=f"Which offline metric predicts {record.online_metric}?", text=record.summary, link=link)
            for place, record in enumerate(self._gathered.records[:_RECORDS])
            if place == 0 or record.standing != "counts_only"
        ]
        return Section("Track record", told, None if told else "No experiment has ended with both sides measured yet.")

    def _item(self, each: Standing, text: str, facts: Sequence[tuple[str, str]] = ()) -> Item:
        return items.item(each.experiment.spec, each.kind, self._site, text, facts=list(facts))

    def _day_before(self, end: datetime) -> str:
        """The local day of the last moment before `end`."""
        return _day((end - timedelta(microseconds=1)).astimezone(self._gathered.week.zone).date())

    def _is_theirs(self, owner: str | None) -> bool:
        return self._owner is None or is_same_owner(owner, self._owner)


def _title(each: Standing) -> str:
    return each.experiment.spec.title or each.experiment.spec.key


def _why(analysis: Analysis) -> str:
    """A few words to follow a recommendation that does not say it."""
    verdict = analysis.verdict
    if kind_of(verdict) is VerdictKind.INVALID:
        return ". It failed a health check"
    if verdict.harmed_guardrails and "harm" not in verdict.recommendation:
        return f". It harmed {phrasing.listing(verdict.harmed_guardrails)}"
    return ". The offline winner lost with users" if kind_of(verdict) is VerdictKind.REVERSAL else ""


def _section(title: str, told: list[Item]) -> Section:
    return Section(title, told[:_IN_FULL], _others([item.title for item in told[_IN_FULL:]]))


def _others(names: list[str]) -> str | None:
    return f"Also: {phrasing.some(names, 20)}." if names else None


def _day(day: date) -> str:
    return f"{day.day} {day:%B}"
