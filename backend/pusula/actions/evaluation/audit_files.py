"""The audit of a ground truth and runs that are held in files."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from pusula.data.readers.offline.inputs import load_releases, load_runs, load_training, load_truth
from pusula.data.readers.raw import ReadOptions
from pusula.errors import InputError
from pusula.methods.offline.audit import Audit, Auditor
from pusula.methods.offline.matching import mismatch
from pusula.methods.offline.scoring import ScoredRun, checked, score_run
from pusula.methods.offline.second_truth import SecondTruth
from pusula.methods.ranking.judged import judge_run
from pusula.methods.ranking.names import parse_metric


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
    training = load_training(request.training, options) if request.training else None
    auditor = Auditor(truth, training, load_releases(request.releases, options) if request.releases else None)
    second = None
    if against := request.against:
        name = str(against) if against.name == request.truth.name else against.name
        second = SecondTruth(name, load_truth(against, request.min_grade, options)[0], metrics[1])

    scored: dict[str, ScoredRun] = {}
    for name, run in load_runs(request.runs, options, notes):
        lists = judge_run(truth, run)
        auditor.add(name, lists, request.trained_until.get(name))
        if fault := mismatch(name, lists):
            notes.append(fault)
        if second:
            scored[name] = checked(name, lists, score_run(lists, metrics[:1]))
            second.add(name, run)

    options.require_renames_applied()
    agreements = second.agreements(request.truth.name, metrics[0], scored) if second else []
    notes += second.mismatches if second else []
    report = auditor.report(now, agreements)
    return replace(report, notes=[*notes, *report.notes])
