"""`pusula experiment ...`, `metrics ...`, `analyze`, `track-record`, `plan` and `aa`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pusula import phrasing
from pusula.errors import InputError
from pusula.times import utc_now
from pusula_jobs.cli import options, terminal
from pusula_jobs.cli.options import Amend, AsJson, DryRun, open_workspace

if TYPE_CHECKING:
    from pusula.experiments.spec import ExperimentSpec

app = typer.Typer()
experiment_app = typer.Typer(help="Register experiments, stop them and record decisions.", no_args_is_help=True)
metrics_app = typer.Typer(help="Online metrics that every experiment can name.", no_args_is_help=True)

Draft = Annotated[
    Path | None, typer.Argument(metavar="[FILE]", help="An experiment file; by default an even split of two.")
]
Metric = Annotated[str | None, typer.Option("--metric", "-m", help="An online metric; by default the file's, or ctr.")]
Days = Annotated[int, typer.Option(min=1, max=3650, help="How many of the latest days of traffic to use.")]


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
) -> None:
    """Register an experiment from YAML or JSON, or update it. The same file again changes nothing."""
    from pusula.analysis import registry
    from pusula.experiments.files import read_definition
    from pusula.experiments.lifecycle import Revision
    from pusula.experiments.spec import ExperimentSpec

    spec, start = read_definition(file, ExperimentSpec), options.time_or_none(phase_start, "--phase-start")
    with open_workspace() as workspace:
        applied = registry.apply_experiment(
            workspace.database, spec, utc_now(), Revision(amend, start, correct_weights), dry_run=dry_run
        )
    terminal.say(f"Dry run: {spec.key} would be {applied.result}." if dry_run else f"{spec.key} is {applied.result}.")
    terminal.bullets(change.describe() for change in applied.changes)
    if applied.track_record:
        terminal.say(applied.track_record)
    for warning in applied.warnings:
        terminal.warn(warning)


@experiment_app.command("list")
def list_experiments(as_json: AsJson = False) -> None:
    """Every experiment and its verdict, disagreements first."""
    from pusula.analysis.stored import listings
    from pusula.store.properties import is_simulated

    with open_workspace() as workspace, workspace.database.read() as connection:
        found, simulated = listings(connection, utc_now()), is_simulated(connection)
    if as_json:
        terminal.print_typed({"simulated": simulated, "items": found})
        return
    if simulated:
        terminal.say(terminal.SIMULATED)
    rows = ([each.key, each.status, each.verdict.state if each.verdict else "", each.title or ""] for each in found)
    terminal.table(["key", "status", "verdict", "title"], rows, left=4)


@experiment_app.command()
def show(key: str, as_json: AsJson = False) -> None:
    """An experiment's status and history, with every amendment."""
    from pusula.store import experiments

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
    from pusula.analysis.registry import change_experiment
    from pusula.experiments import lifecycle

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
) -> None:
    """Record the decision that was taken. A running experiment stops."""
    from pusula.analysis.registry import change_experiment
    from pusula.experiments import lifecycle

    if (ship is not None) + keep_control + abandon != 1:
        raise InputError("Give exactly one of --ship VARIANT, --keep-control and --abandon.")
    decision = lifecycle.Decision(
        "keep_control" if keep_control else "abandon" if abandon else "ship", ship, reason, utc_now()
    )
    with open_workspace() as workspace:
        experiment = change_experiment(workspace.database, key, lambda before: lifecycle.decide(before, decision))
    terminal.say(f"{key}: {experiment.history[-1].describe()}")


@metrics_app.command("apply")
def apply_metrics(file: Path, amend: Amend = None, dry_run: DryRun = False) -> None:
    """Define the online metrics under `metrics:` in a YAML or JSON file."""
    from pusula.analysis import registry
    from pusula.experiments.files import read_definition
    from pusula.experiments.spec import MetricsFile

    metrics = read_definition(file, MetricsFile).metrics
    with open_workspace() as workspace:
        changed = registry.apply_metrics(workspace.database, metrics, utc_now(), amend=amend, dry_run=dry_run)
    terminal.say(
        f"{'Dry run: would define' if dry_run else 'Defined'} {', '.join(changed)}." if changed else "Unchanged."
    )


@metrics_app.command("list")
def list_metrics(as_json: AsJson = False) -> None:
    """The built-in online metrics, and the shared ones."""
    from pusula.experiments.metrics import listed_metrics
    from pusula.store import experiments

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


@app.command()
def analyze(
    key: str,
    as_of: Annotated[str | None, typer.Option(metavar="TIME", help="Count only the events before this time.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compute both sides of an experiment, store the result and give the verdict."""
    from pusula.analysis.run import analyze as run_analysis
    from pusula_jobs.cli.analysis_text import show_analysis

    until = options.time_or_none(as_of, "--as-of")
    with open_workspace() as workspace:
        analysis = run_analysis(workspace, key, as_of=until)
    (terminal.print_typed if as_json else show_analysis)(analysis)


@app.command("track-record")
def track_record(as_json: AsJson = False) -> None:
    """How often each offline metric has pointed the way that users then went."""
    from pusula.analysis.track_record import update_track_record
    from pusula_jobs.cli.analysis_text import show_track_record

    with open_workspace() as workspace:
        record = update_track_record(workspace.database, utc_now())
    (terminal.print_typed if as_json else show_track_record)(record)


@app.command()
def plan(
    file: Draft = None,
    lift: Annotated[str | None, typer.Option(help="The lift to detect, such as 2%; by default expected_lift.")] = None,
    metric: Metric = None,
    power: Annotated[float, typer.Option(help="The chance of detecting that lift.")] = 0.8,
    days: Days = 28,
    as_json: AsJson = False,
) -> None:
    """The users and days that an experiment needs, from the stored traffic."""
    from pusula.analysis import planning
    from pusula_jobs.cli.analysis_text import show_plan

    spec = _draft(file, metric)
    target = spec.online.expected_lift if lift is None else options.fraction(lift, "--lift")
    if target is None:
        raise InputError("Say which lift to detect, for example --lift 2%.")
    with open_workspace() as workspace:
        result = planning.plan(workspace, spec, target, power, days, utc_now())
    (terminal.print_typed if as_json else show_plan)(result)


@app.command()
def aa(
    file: Draft = None,
    metric: Metric = None,
    splits: Annotated[int, typer.Option(min=100, max=100_000, help="How many random splits to test.")] = 2000,
    days: Days = 28,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    as_json: AsJson = False,
) -> None:
    """Split your own users at random many times, and report how often the test finds a false difference."""
    from pusula.analysis import planning
    from pusula_jobs.cli.analysis_text import show_basis

    spec = _draft(file, metric)
    with open_workspace() as workspace:
        result = planning.check_aa(workspace, spec, splits, days, seed, utc_now())
    (terminal.print_typed if as_json else show_basis)(result)


def _draft(file: Path | None, metric: str | None) -> "ExperimentSpec":
    from pusula.experiments.files import read_definition
    from pusula.experiments.spec import ExperimentSpec, Variant

    even = [Variant(name="control"), Variant(name="treatment")]
    spec = read_definition(file, ExperimentSpec) if file else ExperimentSpec(key="plan", variants=even)
    return spec.model_copy(update={"online": spec.online.model_copy(update={"metric": metric})}) if metric else spec
