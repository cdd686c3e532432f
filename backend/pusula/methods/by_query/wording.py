"""The answer query by query, in an analyst's words."""

from collections.abc import Sequence

from pusula import phrasing
from pusula.methods.by_query.result import ClassRow, GroupRow, Predictor, QueryKind, QueryRow
from pusula.methods.verdicts.sides import Hold, Outcome

GROUP_LABELS = {
    "better": "Better offline",
    "worse": "Worse offline",
    "tied": "Tied offline",
    "same_list": "The same list",
    "not_in_truth": "Not in the ground truth",
}
FREQUENCY = "frequency"
ACROSS_QUERIES = "This compares the queries of one experiment. The track record compares experiments."

_ONE: dict[QueryKind, str] = {"users": "user", "searches": "search", "items": "item", "queries": "query"}
_WHICH = {
    "tied": "that tie offline",
    "same_list": "for which both runs have the same list",
    "not_in_truth": "that the ground truth lacks",
}
_HELD = {
    Hold.INVALID_EXPERIMENT: "The experiment is invalid, so no winner is named for any of its {}.",
    Hold.FIXED_TEST_RUNNING: "A fixed test is read after its end, so no winner is named yet for any of its {}.",
}


def traffic_of(kind: QueryKind) -> str:
    """What a share of the traffic is a share of."""
    return "lists" if kind == "items" else kind


def summary(
    name: str,
    kind: QueryKind,
    hold: Hold | None,
    *,
    groups: Sequence[GroupRow],
    classes: Sequence[ClassRow],
    queries: Sequence[QueryRow],
) -> str:
    """Where the treatment `name` won and lost, from its own rows."""
    if hold in _HELD:
        return _HELD[hold].format(kind)
    sentences = []
    if told := _in_groups([row for row in groups if row.is_decided], kind):
        sentences.append(f"{name} {', '.join(told[:-1])}{', and ' if told[1:] else ''}{told[-1]}.")
        if any(row.outcome is Outcome.UNCLEAR for row in groups):
            sentences.append("It may have done the same where the result is unclear.")
    elif groups:
        sentences.append(f"{name} did not clearly win or lose in any group of {kind}.")
    if kind != "users":
        sentences.append(_on_single_queries("It" if sentences else name, kind, queries))
    if losing := [_class_name(row) for row in classes if row.outcome is Outcome.WORSE]:
        sentences.append(f"Classes that got worse: {phrasing.some(losing)}.")
    return " ".join(sentences)


def prediction(predictors: Sequence[Predictor], kind: QueryKind) -> str:
    """Which offline metrics predict one treatment's online result."""
    predicting = [each.metric for each in predictors if each.outcome == "predicts"]
    opposing = [each.metric for each in predictors if each.outcome == "opposes"]
    sentences = []
    if predicting:
        sentences.append(
            f"The online result is better for {kind} with a larger gain in {phrasing.listing(predicting)}."
        )
    if opposing:
        sentences.append(f"The online result is worse for {kind} with a larger gain in {phrasing.listing(opposing)}.")
    return " ".join(sentences) or f"No offline metric is shown to predict which {kind} did better online."


def _in_groups(decided: Sequence[GroupRow], kind: QueryKind) -> list[str]:
    foretold = [row for row in decided if row.group == row.outcome]
    offline = [row for row in decided if row.group not in _WHICH]
    if len(offline) == 2 and len(foretold) == 1:
        did = "won" if foretold[0].outcome is Outcome.BETTER else "lost"
        others = (_in_group(row, kind) for row in decided if row not in offline)
        return [
            f"{did} online both on the {kind} where it was better offline, and on those where it was worse",
            *others,
        ]
    if len(foretold) < 2:
        return [_in_group(row, kind) for row in decided]
    others = (_in_group(row, kind) for row in decided if row not in foretold)
    return ["won and lost where the offline test said it would", *others]


def _in_group(row: GroupRow, kind: QueryKind) -> str:
    did = "won" if row.outcome is Outcome.BETTER else "lost"
    if row.group in _WHICH:
        share = f"{row.share_of_traffic:.0%}" if 0.01 <= row.share_of_traffic <= 0.99 else None
        return (
            f"{did} on the {share or phrasing.percent(row.share_of_traffic)} of {traffic_of(kind)} {_WHICH[row.group]}"
        )
    otherwise = "" if row.group == row.outcome else " win" if row.group == "better" else " lose"
    return f"{did} where the offline test said it would{otherwise}"


def _on_single_queries(subject: str, kind: QueryKind, queries: Sequence[QueryRow]) -> str:
    if not queries:
        return f"No single {_ONE[kind]} has enough data for a result of its own."
    told = [
        f"{did} on {phrasing.count(found, _ONE[kind], kind)}"
        for did, outcome in (("lost", Outcome.WORSE), ("won", Outcome.BETTER))
        if (found := sum(row.outcome is outcome for row in queries))
    ]
    if not told:
        return f"{subject} did not clearly win or lose on any single {_ONE[kind]}."
    return f"{subject} clearly {' and '.join(told)}."


def _class_name(row: ClassRow) -> str:
    name = f"the {row.group}" if row.attribute == FREQUENCY else f"{row.attribute} = {row.group}"
    return f"{name} ({phrasing.lift(row.effect)})"
