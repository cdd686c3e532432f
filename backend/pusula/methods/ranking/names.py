"""Metric names, as the field's tools spell them."""

import re
from collections.abc import Iterable

import numpy as np

from pusula.errors import InputError, nearest
from pusula.methods.ranking.lists import Floats
from pusula.methods.ranking.metrics import JUDGED_ONLY, MEASURES, Measure, Metric, Parameter
from pusula.methods.stats.difference import Interval
from pusula.methods.stats.paired import ROUNDING, UNBOUNDED

CORE = ("P@10", "R@10", "MRR@10", "MAP@10", "nDCG@10")

_LONGEST = 200
_SPELLING = re.compile(
    r"(?P<name>.+?) *(\((?P<before>[^()]*)\))? *((@|[_.]at[_.]|[_.]) *(?P<k>\d{1,9}))? *(\((?P<after>[^()]*)\))?",
    re.IGNORECASE,
)


def _fold(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


_BY_NAME = {_fold(name): measure for measure in MEASURES for name in (measure.name, *measure.aliases)}


def parameters_of(measure: Measure) -> dict[str, Parameter]:
    return {**measure.parameters, **({"judged": JUDGED_ONLY} if measure.accuracy else {})}


def parse_metric(text: str) -> Metric:
    """`nDCG@10`, `ndcg_cut_10`, `P.5`, `MAP(norm=min)@10` and the like."""
    if len(text) > _LONGEST:
        raise InputError(f'"{text[:40]}…" is too long to be the name of a metric.')
    spelled = _SPELLING.fullmatch(" ".join(text.split()))
    measure = _BY_NAME.get(_fold(spelled["name"])) if spelled else None
    if spelled is None or measure is None:
        raise InputError(f'Unknown metric "{text}".{_nearest(text)} Known: {", ".join(m.name for m in MEASURES)}.')
    k = int(spelled["k"]) if spelled["k"] else None
    if k == 0:
        raise InputError(f'"{text}": the cut-off must be at least 1.')
    if k is None and measure.cutoff == "required":
        raise InputError(f'"{text}" needs a cut-off, such as {measure.name}@10.')
    if k is not None and measure.cutoff == "never":
        raise InputError(f'"{text}": {measure.name} takes no cut-off.')
    given = f"{spelled['before'] or ''},{spelled['after'] or ''}"
    settings = dict(_setting(text, measure, part) for part in given.split(",") if part.strip())
    defaults = {name: parameter.default for name, parameter in parameters_of(measure).items()}
    return Metric(measure, k, {name: value for name, value in settings.items() if value != defaults[name]})


def parse_metrics(texts: Iterable[str]) -> list[Metric]:
    """Two spellings of one metric give it once."""
    return list({metric.name: metric for metric in map(parse_metric, texts)}.values())


def canonical_name(text: str) -> str:
    """Our spelling of a metric that we know; any other name (a reported AUC, say) stays as it is."""
    try:
        return parse_metric(text).name
    except InputError:
        return text


def is_accuracy(text: str) -> bool:
    """Whether higher is known to be better. AUC is not computed here, but is often reported."""
    try:
        return parse_metric(text).measure.accuracy
    except InputError:
        return text.upper().partition("@")[0] in ("AUC", "GAUC", "ROC_AUC")


def bounds_of(text: str, scores: Iterable[Floats]) -> Interval:
    """The range of a metric that may be reported. Scores outside it, such as percentages, are on another scale."""
    try:
        lowest, highest = parse_metric(text).bounds()
    except InputError:
        lowest, highest = (0.0, 1.0) if is_accuracy(text) else UNBOUNDED
    is_outside = any(np.any((values < lowest - ROUNDING) | (values > highest + ROUNDING)) for values in scores)
    return UNBOUNDED if is_outside else (lowest, highest)


def _setting(text: str, measure: Measure, part: str) -> tuple[str, str | float]:
    name, _, value = (word.strip().lower() for word in part.partition("="))
    parameters = parameters_of(measure)
    if name not in parameters:
        known = f"It takes {', '.join(parameters)}." if parameters else "It takes none."
        raise InputError(f'"{text}": {measure.name} has no setting "{name}". {known}')
    parameter = parameters[name]
    if parameter.choices:
        if value not in parameter.choices:
            raise InputError(f'"{text}": {name} is one of {", ".join(parameter.choices)}.')
        return name, value
    low, high = parameter.bounds
    if not re.fullmatch(r"\d*\.?\d+", value) or not low < float(value) < high:
        raise InputError(f'"{text}": {name} is a number between {low:g} and {high:g}.')
    return name, float(value)


def _nearest(text: str) -> str:
    name = re.sub(r"[\W_\d].*", "", text)
    k = re.search(r"\d+$", text)
    spellings = {spelling: measure for measure in MEASURES for spelling in (measure.name, *measure.aliases)}
    near = nearest(name, spellings)
    if not near:
        return ""
    measure = spellings[near]
    cutoff = k[0] if k else "10" if measure.cutoff == "required" else None
    return f" Did you mean {measure.name}{f'@{cutoff}' if cutoff and measure.cutoff != 'never' else ''}?"


def is_error_measure(name: str) -> bool:
    """Whether a reported score is, by its name, an error or a loss. Lower is then better."""
    words = re.split(r"[^a-z]+", name.lower())
    return bool({"rmse", "rmsle", "mse", "mae", "mape", "error", "loss", "logloss", "brier", "perplexity"} & set(words))
