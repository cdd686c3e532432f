"""The audit of a ground truth and runs that are held in files."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from pusula.errors import InputError
from pusula.offline.audit import Audit, Auditor, order_agreement
from pusula.offline.findings import Contest
from pusula.offline.inputs import load_releases, load_run, load_training, load_truth
from pusula.offline.scoring import score_run
from pusula.ranking.judged import judge_run
from pusula.ranking.lists import Floats
from pusula.ranking.names import parse_metric
from pusula.readers.raw import ReadOptions


@dataclass(frozen=True)
class AuditRequest:
    truth: Path
    runs: Mapping[str, Path]
    min_grade: float | None
    training: Path | None
    releases: Path | None
    trained_until: Mapping[str, datetime]
    # A second ground truth, and the metric that orders the runs on each of the two.
    against: Path | None
    metrics: tuple[str, str]


def audit_files(request: AuditRequest, options: ReadOptions, now: datetime) -> Audit:
    metrics = [parse_metric(name) for name in request.metrics]
    if request.against and (len(request.runs) < 2 or not all(metric.measure.accuracy for metric in metrics)):
        raise InputError("--against orders runs by accuracy, so it needs two runs and a metric such as nDCG@10.")
    truth, notes = load_truth(request.truth, request.min_grade, options, timed=True)
    other = load_truth(request.against, request.min_grade, options)[0] if request.against else None
    training = load_training(request.training, options) if request.training else None
    auditor = Auditor(truth, training, load_releases(request.releases, options) if request.releases else None)

    values: tuple[dict[str, Floats], dict[str, Floats]] = ({}, {})
    for name, path in request.runs.items():
        run = load_run(path, name, options)
        lists = judge_run(truth, run)
        auditor.add(name, lists, request.trained_until.get(name))
        if other:
            for side, judged, metric in zip(values, (lists, judge_run(other, run)), metrics, strict=True):
                side[name] = score_run(judged, [metric]).values[metric.name]

    agreements = []
    if request.against:
        same_name = request.truth.name == request.against.name
        names = (str(request.truth), str(request.against)) if same_name else (request.truth.name, request.against.name)
        agreements.append(order_agreement(names, (metrics[0].name, metrics[1].name), *map(Contest, values)))
    report = auditor.report(now, agreements)
    return replace(report, notes=[*notes, *report.notes])
