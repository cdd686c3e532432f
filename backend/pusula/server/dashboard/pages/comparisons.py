"""What the tabs of an experiment share: the experiment itself, and comparisons as rows of a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Form

from pusula.actions.analysis import stored
from pusula.actions.analysis.result import Analysis
from pusula.actions.experiments.life import is_out_of_date
from pusula.actions.experiments.overtaken import OvertakenTest, find_overtaken
from pusula.actions.track_record.followed import stages_before
from pusula.data.store import experiments
from pusula.methods.definition.fields import Text
from pusula.methods.definition.lifecycle import Experiment, Status
from pusula.methods.stats.difference import Effect
from pusula.methods.track_record.stages import Stages
from pusula.methods.verdicts.wording import needs_decision
from pusula.server.dashboard.page_words import in_page_words
from pusula.server.dashboard.tables import Column, Table
from pusula.server.dependencies import Home
from pusula.times import utc_now

NUMBERS = [
    Column("control_value", "Control", "number"),
    Column("value", "Value", "number"),
    Column("diff"),
    Column("diff_ci", format="bounds"),
    Column("lift", "Lift", "lift"),
    Column("lift_ci", "Interval", "lifts"),
    Column("p"),
    Column("p_adjusted", "Adjusted p", "p"),
    Column("outcome", "Reading", "status", note="note"),
]


@dataclass(frozen=True)
class Subject:
    experiment: Experiment
    status: Status
    analysis: Analysis | None
    # Why the latest analysis failed.
    error: str | None
    out_of_date: bool
    # Events behind its result have expired.
    is_final: bool
    stages: Stages | str | None
    followers: list[str]
    overtaken: OvertakenTest | None

    @property
    def context(self) -> dict[str, Any]:
        """The spec is the analysed one: the registered one may since have gained or lost a variant."""
        spec = self.analysis.provenance.spec if self.analysis else self.experiment.spec
        to_decide = not self.followers and needs_decision(self.status, self.analysis.verdict if self.analysis else None)
        named = {name: value for name, value in vars(self).items() if name != "status"}
        return named | {"life": self.status, "spec": spec, "labels": spec.labels, "to_decide": to_decide}


def _subject(key: str, home: Home) -> Subject:
    with home.database.read() as connection:
        now = utc_now()
        experiment = experiments.get(connection, key)
        analysis = stored.find_analysis(connection, key)
        return Subject(
            experiment=experiment,
            status=experiment.status(now),
            analysis=analysis,
            error=stored.analysis_errors(connection).get(key),
            out_of_date=is_out_of_date(connection, experiment, analysis),
            is_final=key in stored.final_results(connection, now, key),
            stages=stages_before(connection, analysis) if analysis else None,
            followers=experiments.followers(connection).get(key, [])
            if experiment.spec.test_design.only_screens
            else [],
            overtaken=find_overtaken(connection, experiment, now),
        )


Opened = Annotated[Subject, Depends(_subject)]
Reason = Annotated[Text, Form()]
# The length of the history when the form's page was made.
Seen = Annotated[int | None, Form(ge=0)]


def history_table(experiment: Experiment) -> Table:
    changes = [{"at": each.at, "change": in_page_words(each.describe())} for each in reversed(experiment.history)]
    return Table("history", "History", [Column("at", "When", "time"), Column("change", "Change")], changes)


def numbers(side: Effect | None, /, **more: object) -> dict[str, Any]:
    if side is None:
        return more
    preference = {"preference": side.diff, "preference_ci": side.diff_ci, "share_of_credits": side.value}
    preference = preference | dict.fromkeys(("value", "control_value", "diff", "diff_ci")) if side.is_preference else {}
    return (
        vars(side)
        | {"note": getattr(side, "doubt", None), "effect": side.effect, "effect_ci": side.effect_ci}
        | preference
        | more
    )


def with_preferences(columns: Sequence[Column], *, lifts: bool = True) -> list[Column]:
    """For a table that has preferences, and `lifts` too. One column shows both, and an export keeps them apart."""
    shown = [
        Column("effect", "Lift or preference" if lifts else "Preference", "lift"),
        Column("effect_ci", "Interval", "lifts"),
    ]
    apart = [
        Column("lift"),
        Column("lift_ci", format="lifts"),
        Column("preference"),
        Column("preference_ci", format="lifts"),
    ]
    places = {"lift": [*shown, *apart, Column("share_of_credits")], "lift_ci": []}
    places |= {} if lifts else {name: [] for name in ("value", "control_value", "diff", "diff_ci")}
    return [each for column in columns for each in places.get(column.name, [column])]


def chosen_treatment(analysis: Analysis, asked: str) -> str:
    """By default, one from the pair that decides the verdict."""
    treatments, pair = analysis.provenance.spec.names[1:], analysis.verdict.pairs[0]
    return next(name for name in (asked, pair.variant, pair.against) if name in treatments)
