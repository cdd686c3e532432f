"""`pusula experiment ...` and `metrics ...`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from pydantic import TypeAdapter

from pusula import phrasing
from pusula.actions.analysis.stored import listings
from pusula.actions.experiments import life, registry, shared_metrics
from pusula.actions.experiments.life import AcceptRequest, DecisionRequest, ExperimentState, ReasonRequest, StopRequest
from pusula.actions.experiments.registry import Applied, ApplyRequest
from pusula.actions.experiments.shared_metrics import MetricsRequest
from pusula.data.store.properties import is_simulated
from pusula.data.workspace import open_workspace
from pusula.errors import InputError
from pusula.methods.definition.files import checked, read_definition
from pusula.methods.definition.spec import ExperimentSpec, MetricsFile
from pusula.remote import Server
from pusula.times import utc_now
from pusula_jobs.cli import terminal
from pusula_jobs.cli.contents import add_group, new_app
from pusula_jobs.cli.requests import Spelling, takes
from pusula_jobs.cli.terminal import AsJson

app = new_app()
experiment_app = add_group(app, "experiment", "Register experiments, stop them and record decisions.")
metrics_app = add_group(app, "metrics", "Online metrics that every experiment can name.")

_AMEND = Spelling("REASON")


@experiment_app.command("apply")
@takes(ApplyRequest, amend=_AMEND)
def apply_experiment(
    file: Path,
    request: ApplyRequest,
    server: Annotated[
        str | None, typer.Option(metavar="URL", help="Apply it on this server, with the key in PUSULA_API_KEY.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Register an experiment from YAML or JSON, or update it. The same file again changes nothing."""
    spec = read_definition(file, ExperimentSpec)
    if server:
        body = spec.model_dump_json(exclude_unset=True)
        reply = Server(server).call("/api/v1/experiments", body, request.model_dump(mode="json"))
        applied = TypeAdapter(Applied).validate_python(reply)
    else:
        with open_workspace() as workspace:
            applied = registry.apply_experiment(workspace, spec, request)
    if as_json:
        terminal.print_typed(applied)
        return
    terminal.say(
        f"Dry run: {spec.key} would be {applied.result}." if request.dry_run else f"{spec.key} is {applied.result}."
    )
    terminal.bullets(change.describe() for change in applied.changes)
    if applied.track_record:
        terminal.say(applied.track_record)
    terminal.warn(*applied.warnings)


@experiment_app.command("list")
def list_experiments(as_json: AsJson = False) -> None:
    """Every experiment and its verdict, disagreements first."""
    with open_workspace() as workspace, workspace.database.read() as connection:
        found = listings(connection, utc_now())
        simulated = is_simulated(connection)
    if as_json:
        terminal.print_typed({"simulated": simulated, "items": found})
        return
    terminal.say_if_simulated(simulated)
    rows = (
        [
            each.key,
            each.status,
            (each.kind.label.lower() if each.verdict else "") + " (out of date)" * each.out_of_date,
            each.title or "",
        ]
        for each in found
    )
    terminal.table(["key", "status", "verdict", "title"], rows, left=4)


@experiment_app.command()
def show(key: str, as_json: AsJson = False) -> None:
    """An experiment's status and history, with every amendment."""
    with open_workspace() as workspace:
        state = life.show(workspace, key)
    if as_json:
        terminal.print_typed(state)
        return
    terminal.say(f"{key} is {state.status.words}.")
    terminal.bullets(f"{phrasing.moment(change.at)}: {change.describe()}" for change in state.history)


@experiment_app.command()
@takes(StopRequest)
def stop(key: str, request: StopRequest) -> None:
    """End a running experiment. Later events do not count."""
    with open_workspace() as workspace:
        trial = life.stop(workspace, key, request.model_copy(update={"dry_run": True}))
        if not _goes_ahead(trial, "Stop it all the same?", dry_run=request.dry_run):
            return
        state = life.stop(workspace, key, request)
    terminal.say(f"{key} stopped at {phrasing.moment(state.stopped_at)}.")


@experiment_app.command()
@takes(ReasonRequest)
def decide(
    key: str,
    request: ReasonRequest,
    ship: Annotated[str | None, typer.Option(metavar="VARIANT", help="Ship this variant.")] = None,
    keep_control: Annotated[bool, typer.Option("--keep-control", help="Keep the control.")] = False,
    abandon: Annotated[bool, typer.Option("--abandon", help="Drop the experiment without a result.")] = False,
    ab_test: Annotated[bool, typer.Option("--ab-test", help="After interleaving: go on to an A/B test.")] = False,
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Leave it undecided again.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what speaks against it, and record nothing.")] = False,
) -> None:
    """Record the decision that was taken. A running experiment stops."""
    flags = {"ship": ship is not None, "keep_control": keep_control, "abandon": abandon, "ab_test": ab_test}
    actions = [action for action, is_given in flags.items() if is_given]
    if len(actions) + withdraw != 1:
        raise InputError("Give exactly one of --ship VARIANT, --keep-control, --abandon, --ab-test and --withdraw.")
    if withdraw and dry_run:
        raise InputError("--withdraw has no dry run.")
    with open_workspace() as workspace:
        if withdraw:
            _show_step(life.withdraw_decision(workspace, key, request))
            return
        fields = {"action": actions[0], "variant": ship, "reason": request.reason, "dry_run": True}
        decision = checked(DecisionRequest, fields, {"variant": "--ship"})
        trial = life.decide(workspace, key, decision)
        question = f"Ship {ship} all the same?" if ship else "Record it all the same?"
        if not _goes_ahead(trial, question, dry_run=dry_run):
            return
        decided = life.decide(workspace, key, decision.model_copy(update={"dry_run": False}))
    _show_step(decided)
    terminal.warn(*(each for each in decided.warnings if each not in trial.warnings))


@experiment_app.command()
@takes(ReasonRequest)
def resume(key: str, request: ReasonRequest) -> None:
    """Take a stop back. The events since the stop count."""
    with open_workspace() as workspace:
        _show_step(life.resume(workspace, key, request))


@experiment_app.command()
def delete(key: str) -> None:
    """Remove an experiment that was registered by mistake. It is refused once users have entered."""
    with open_workspace() as workspace:
        life.delete(workspace, key)
    terminal.say(f"{key} is deleted.")


@experiment_app.command()
@takes(AcceptRequest)
def accept(key: str, request: AcceptRequest) -> None:
    """Accept a difference in the variants' tracking as real, such as an outage, so that the experiment is valid."""
    with open_workspace() as workspace:
        _show_step(life.accept(workspace, key, request))


@metrics_app.command("apply")
@takes(MetricsRequest, amend=_AMEND)
def apply_metrics(file: Path, request: MetricsRequest) -> None:
    """Define the online metrics under `metrics:` in a YAML or JSON file."""
    metrics = read_definition(file, MetricsFile)
    with open_workspace() as workspace:
        changed = shared_metrics.apply_metrics(workspace, metrics, request).changed
    verb = "Dry run: would define" if request.dry_run else "Defined"
    terminal.say(f"{verb} {', '.join(changed)}." if changed else "Unchanged.")


@metrics_app.command("list")
def list_metrics(as_json: AsJson = False) -> None:
    """The built-in online metrics, and the shared ones."""
    with open_workspace() as workspace:
        metrics = shared_metrics.list_metrics(workspace)
    if as_json:
        terminal.print_typed(metrics)
        return
    rows = ([name, metric.type, metric.description or ""] for name, metric in metrics.items())
    terminal.table(["name", "type", "description"], rows, left=3)


def _goes_ahead(trial: ExperimentState, question: str, *, dry_run: bool) -> bool:
    """Say what speaks against a step, and ask where there is someone to answer."""
    terminal.warn(*trial.warnings)
    if dry_run:
        terminal.say(f"Dry run: nothing is recorded for {trial.key}.")
    elif trial.warnings and sys.stdin.isatty() and sys.stderr.isatty():
        typer.confirm(question, abort=True, err=True)
    return not dry_run


def _show_step(state: ExperimentState) -> None:
    terminal.say(f"{state.key}: {state.history[-1].describe()}")
