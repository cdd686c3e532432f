"""The commands, by the user's job. A command's module is loaded only when it is asked for, so starting is quick."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup


@dataclass(frozen=True)
class Entry:
    # In pusula_jobs.cli.commands. Its `app` has the command.
    module: str
    summary: str


CONTENTS = {
    "Start": {
        "demo": Entry("services", "Look around a simulated shop."),
        "serve": Entry("services", "Serve the dashboard and the API."),
    },
    "Load data": {
        "import": Entry("importing", "Load events, ground truths, runs and other files."),
        "imports": Entry("imports", "Look at past imports, or undo one."),
        "source": Entry("sql_sources", "Pull events from another database."),
    },
    "Compare models offline": {
        "eval": Entry("evaluation", "Score runs in files, and compare them."),
        "leaderboard": Entry("leaderboards", "Compare the stored runs of a ground truth."),
        "judge": Entry("judging", "Settle a comparison with a sample of labels."),
        "audit": Entry("audit", "Check a ground truth and its runs for leakage."),
        "split": Entry("split", "Make a ground truth from interactions."),
        "truth-from-clicks": Entry("leaderboards", "Make a ground truth from logged clicks."),
    },
    "Choose what to test": {
        "candidates": Entry("foresight", "Which run to test next."),
        "replay": Entry("foresight", "A run's click-through on the logged traffic."),
        "forecast": Entry("track_record", "The online lift to expect from an offline one."),
        "plan": Entry("planning", "The users and days that a test needs."),
        "aa": Entry("planning", "Check the error rate on your own users."),
    },
    "Run a test": {
        "experiment": Entry("experiments", "Register an experiment, stop it, record a decision."),
        "metrics": Entry("experiments", "Define online metrics for all experiments."),
        "analyze": Entry("analysis", "The verdict on an experiment."),
        "explore": Entry("exploring", "Any metric, for any group of users or events."),
    },
    "Look back and share": {
        "track-record": Entry("track_record", "Which offline metric has predicted your users."),
        "shipped": Entry("track_record", "The gain from all that was shipped."),
        "report": Entry("reports", "Write the weekly report."),
        "subscription": Entry("subscriptions", "Who gets the report and alerts."),
    },
    "Administer": {
        "worker": Entry("jobs", "Run the scheduled jobs."),
        "job": Entry("jobs", "Look at the jobs, or run one now."),
        "account": Entry("access", "Who can sign in."),
        "key": Entry("access", "API keys, for programs."),
        "audit-log": Entry("access", "Who changed what."),
        "db": Entry("database", "Upgrade, back up, restore or move the database."),
        "expire": Entry("removal", "Remove old events."),
        "erase-user": Entry("removal", "Erase one user's data."),
    },
}
_ENTRIES = {name: entry for entries in CONTENTS.values() for name, entry in entries.items()}


@cache
def _group_of(module: str) -> TyperGroup:
    """A module's commands. Typer reads every signature to build them, so a process does that once."""
    return typer.main.get_group(import_module(f"pusula_jobs.cli.commands.{module}").app)


class _Loader(Mapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        return _group_of(_ENTRIES[name].module).commands[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_ENTRIES)

    def __len__(self) -> int:
        return len(_ENTRIES)


class Commands(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = _Loader()  # type: ignore[assignment]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        return self.commands[cmd_name] if cmd_name in _ENTRIES else None

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, _ENTRIES))
        for job, entries in CONTENTS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), entry.summary) for name, entry in entries.items()])


class _Subcommands(TyperGroup):
    """Lists each one with its whole first sentence."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, each.get_short_help_str(limit=200)) for name, each in self.commands.items()])


def new_app() -> typer.Typer:
    return typer.Typer(rich_markup_mode=None)


def add_group(app: typer.Typer, name: str, description: str) -> typer.Typer:
    group = typer.Typer(cls=_Subcommands, help=description, no_args_is_help=True)
    app.add_typer(group, name=name)
    return group
