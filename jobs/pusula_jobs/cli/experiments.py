"""`pusula experiment ...` and `metrics ...`."""

from pathlib import Path
from typing import Annotated

import typer

from pusula import phrasing
from pusula.errors import InputError
from pusula.times import utc_now
from pusula_jobs.cli import options, terminal
from pusula_jobs.cli.options import Amend, AsJson, DryRun, open_workspace

experiment_app = typer.Typer(help="Register experiments, stop them and record decisions.", no_args_is_help=True)
metrics_app = typer.Typer(help="Online metrics that every experiment can name.", no_args_is_help=True)


@experiment_app.command("apply")
def apply_experiment(
    file: Path,
    amend: Amend = None,
    phase_start: Annotated[
        str | None, typer.Option(metavar="TIME", help="When new weights began; by default now.")
    ] = None,
    correct_weights: Annotated[
        bool, typer.Option("--correct-weights", help="The earlier weights were wrong, and never held. Needs --amend.")
    ] = False,
    dry_run: DryRun = False,
    server: Annotated[
        str | None, typer.Option(metavar="URL", help="Apply it on this server, with the key in PUSULA_API_KEY.")
    ] = None,
) -> None:
    """Register an experiment from YAML or JSON, or update it. The same file again changes nothing."""
    from pusula.actions.experiments import registry
    from pusula.methods.definition.files import read_definition
    from pusula.methods.definition.revision import Revision
    from pusula.methods.definition.spec import ExperimentSpec

    spec, start = read_definition(file, ExperimentSpec), options.time_or_none(phase_start, "--phase-start")
    if server:
        from pydantic import TypeAdapter

        from pusula.remote import Server

        query = {"amend": amend, "phase_start": start and start.isoformat(), "correct_weights": correct_weights}
        body = spec.model_dump_json(exclude_unset=True)
        reply = Server(server).call("/api/v1/experiments", body, query | {"dry_run": dry_run})
        applied = TypeAdapter(registry.Applied).validate_python(reply)
    else:
        with open_workspace() as workspace:
            from pusula.actions.foresight.candidates.assess import warnings_before

            revision = Revision(amend, start, correct_weights)
            applied = registry.apply_experiment(workspace.database, spec, utc_now(), revision, dry_run=dry_run)
            applied.warnings.extend(warnings_before(workspace, spec, utc_now()))
    terminal.say(f"Dry run: {spec.key} would be {applied.result}." if dry_run else f"{spec.key} is {applied.result}.")
    terminal.bullets(change.describe() for change in applied.changes)
    if applied.track_record:
        terminal.say(applied.track_record)
    for warning in applied.warnings:
        terminal.warn(warning)


@experiment_app.command("list")
def list_experiments(as_json: AsJson = False) -> None:
    """Every experiment and its verdict, disagreements first."""
    from pusula.actions.analysis.stored import listings
    from pusula.data.store.properties import is_simulated

    with open_workspace() as workspace, workspace.database.read() as connection:
        found, simulated = listings(connection, utc_now()), is_simulated(connection)
    if as_json:
        terminal.print_typed({"simulated": simulated, "items": found})
        return
    if simulated:
        terminal.say(terminal.SIMULATED)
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
    from pusula.data.store import experiments

    with open_workspace() as workspace, workspace.database.read() as connection:
        experiment = experiments.get(connection, key)
    if as_json:
        terminal.print_typed({"status": experiment.status(utc_now()), **vars(experiment)})
        return
    terminal.say(f"{key} is {experiment.status(utc_now())}.")
    terminal.bullets(f"{phrasing.moment(change.at)}: {change.describe()}" for change in experiment.history)


@experiment_app.command()
def stop(
    key: str,
    at: Annotated[str | None, typer.Option(metavar="TIME", help="When it stopped; by default now.")] = None,
    reason: Annotated[str | None, typer.Option(help="Why.")] = None,
) -> None:
    """End a running experiment. Later events do not count."""
    from pusula.actions.experiments.registry import change_experiment
    from pusula.methods.definition import lifecycle

    now = utc_now()
    when = options.time_or_none(at, "--at") or now
    with open_workspace() as workspace:
        change_experiment(workspace.database, key, lambda experiment: lifecycle.stop(experiment, when, now, reason))
    terminal.say(f"{key} stopped at {phrasing.moment(when)}.")


@experiment_app.command()
def decide(
    key: str,
    reason: Annotated[str, typer.Option(help="Why. It stays on the record.")],
    ship: Annotated[str | None, typer.Option(metavar="VARIANT", help="Ship this variant.")] = None,
    keep_control: Annotated[bool, typer.Option("--keep-control", help="Keep the control.")] = False,
    abandon: Annotated[bool, typer.Option("--abandon", help="Drop the experiment without a result.")] = False,
    ab_test: Annotated[bool, typer.Option("--ab-test", help="After interleaving: go on to an A/B test.")] = False,
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Leave it undecided again.")] = False,
) -> None:
    """Record the decision that was taken. A running experiment stops."""
    from pusula.actions.analysis.answer.advice import objections
    from pusula.actions.analysis.stored import find_analysis
    from pusula.actions.experiments.registry import change_experiment
    from pusula.methods.definition import lifecycle

    if (ship is not None) + keep_control + abandon + ab_test + withdraw != 1:
        raise InputError("Give exactly one of --ship VARIANT, --keep-control, --abandon, --ab-test and --withdraw.")
    action: lifecycle.Action = (
        "keep_control" if keep_control else "abandon" if abandon else "ab_test" if ab_test else "ship"
    )
    decision = lifecycle.Decision(action, ship, reason, utc_now())

    def change(before: lifecycle.Experiment) -> lifecycle.Experiment:
        return (
            lifecycle.withdraw_decision(before, reason, decision.at) if withdraw else lifecycle.decide(before, decision)
        )

    with open_workspace() as workspace:
        experiment = change_experiment(workspace.database, key, change)
        with workspace.database.read() as connection:
            against = objections(find_analysis(connection, key), ship) if ship else []
    terminal.say(f"{key}: {experiment.history[-1].describe()}")
    for objection in against:
        terminal.warn(objection)


@experiment_app.command()
def resume(key: str, reason: Annotated[str, typer.Option(help="Why. It shows with every result.")]) -> None:
    """Take a stop back. The events since the stop count."""
    from pusula.actions.experiments.registry import change_experiment
    from pusula.methods.definition import lifecycle

    with open_workspace() as workspace:
        experiment = change_experiment(workspace.database, key, lambda each: lifecycle.resume(each, reason, utc_now()))
    terminal.say(f"{key}: {experiment.history[-1].describe()}")


@experiment_app.command()
def delete(key: str) -> None:
    """Remove an experiment that was registered by mistake. It is refused once users have entered."""
    from pusula.actions.experiments.registry import delete_experiment

    with open_workspace() as workspace:
        delete_experiment(workspace.database, key, utc_now())
    terminal.say(f"{key} is deleted.")


@experiment_app.command()
def accept(
    key: str,
    reason: Annotated[str, typer.Option(help="Why. It shows with every result.")],
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Take an earlier acceptance back.")] = False,
) -> None:
    """Accept a difference in the variants' tracking as real, such as an outage, so that the experiment is valid."""
    from pusula.actions.experiments.registry import accept_gap

    with open_workspace() as workspace:
        experiment = accept_gap(workspace.database, key, reason, utc_now(), withdraw=withdraw)
    terminal.say(f"{key}: {experiment.history[-1].describe()}")


@metrics_app.command("apply")
def apply_metrics(file: Path, amend: Amend = None, dry_run: DryRun = False) -> None:
    """Define the online metrics under `metrics:` in a YAML or JSON file."""
    from pusula.actions.experiments import registry
    from pusula.methods.definition.files import read_definition
    from pusula.methods.definition.spec import MetricsFile

    metrics = read_definition(file, MetricsFile).metrics
    with open_workspace() as workspace:
        changed = registry.apply_metrics(workspace.database, metrics, utc_now(), amend=amend, dry_run=dry_run)
    terminal.say(
        f"{'Dry run: would define' if dry_run else 'Defined'} {', '.join(changed)}." if changed else "Unchanged."
    )


@metrics_app.command("list")
def list_metrics(as_json: AsJson = False) -> None:
    """The built-in online metrics, and the shared ones."""
    from pusula.data.store import experiments
    from pusula.methods.definition.metrics import listed_metrics

    with open_workspace() as workspace, workspace.database.read() as connection:
        metrics = listed_metrics(experiments.shared_metrics(connection))
    if as_json:
        terminal.print_typed(metrics)
    else:
        terminal.table(
            ["name", "type", "description"],
            ([n, m.type, m.description or ""] for n, m in metrics.items()),
            left=3,
        )
