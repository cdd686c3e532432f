"""Write the reference of commands, metrics and settings from the code: python docs/write_reference.py"""

from collections import defaultdict
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from pusula.methods.definition.metrics import listed_metrics
from pusula.methods.ranking.metrics import JUDGED_ONLY, MEASURES
from pusula.settings import Settings
from pusula_jobs.cli import app

FOLDER = Path(__file__).with_name("reference")
NOTICE = "<!-- Written from the code by `python docs/write_reference.py`. -->"
# These mean the same in every command that has them, so each is described once, in its commonest words.
COMMON_OPTIONS = ("--json", "--dry-run", "--since", "--until", "--min-grade", "--ranks", "--first-position")
FILE_OPTIONS = (
    "--map",
    "--ignore",
    "--timezone",
    "--date-order",
    "--decimal",
    "--encoding",
    "--sheet",
    "--columns",
    "--delimiter",
    "--skip-bad",
)


class Option(NamedTuple):
    name: str
    usage: str
    meaning: str


def table(header, rows) -> str:
    lines = [header, [":--"] * len(header), *rows]
    return "\n".join("| " + " | ".join(str(cell).replace("|", "\\|") for cell in line) + " |" for line in lines)


def offline_metrics() -> str:
    forms = {"required": "`{0}@k`", "optional": "`{0}`, `{0}@k`", "never": "`{0}`"}
    rows = []
    for measure in MEASURES:
        settings = (
            f"`{name}`{f' (default {p.default})' if p.default else ''}: {p.description}"
            for name, p in measure.parameters.items()
        )
        definition = " ".join([measure.description, *settings])
        rows.append([forms[measure.cutoff].format(measure.name), definition, ", ".join(measure.aliases)])
    return table(["name", "definition", "also spelt"], rows)


def commands(group, path: str) -> Iterator:
    """Each command, after its full name."""
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{path} {name}")
        else:
            yield f"{path} {name}", command


def options(command) -> Iterator[Option]:
    for option in command.params:
        if option.param_type_name != "option" or option.hidden:
            continue
        choices = "|".join(type(option.default)) if isinstance(option.default, Enum) else None
        value = "" if option.is_flag else f" {choices or option.metavar or option.name.upper()}"
        default = "" if option.default is None or option.is_flag else f" Default: {option.default}."
        yield Option(
            name=option.opts[0],
            usage=f"`{', '.join(option.opts)}{value}`",
            meaning=f"{option.help or ''}{default}".strip(),
        )


def option_list(shown) -> str:
    return "\n".join(f"- {option.usage}: {option.meaning}".removesuffix(": ") for option in shown)


def shared_line(names) -> str:
    """Which shared options a command takes. The file options are not named one by one if it takes them all."""
    has_all = set(FILE_OPTIONS) <= set(names)
    words = [f"`{name}`" for name in names if not (has_all and name in FILE_OPTIONS)]
    if has_all:
        words.append("the file options")
    return f"[Shared](#shared-options): {', '.join(words)}."


def commands_page() -> list[str]:
    shared = defaultdict(list)
    parts = []
    for name, command in commands(app, "pusula"):
        arguments = [p.metavar or p.name.upper() for p in command.params if p.param_type_name == "argument"]
        parts += [f"## {' '.join([name, *arguments])}", command.help]
        own = []
        names = []
        for option in options(command):
            if option.name in (*FILE_OPTIONS, *COMMON_OPTIONS):
                shared[option.name].append(option)
                names.append(option.name)
            else:
                own.append(option)
        if own:
            parts.append(option_list(own))
        if names:
            parts.append(shared_line(names))
    return [
        "Bad input exits with 2, and a failure of the database or the disk with 1.",
        "## Shared options",
        option_list(mode(shared[name]) for name in COMMON_OPTIONS),
        "The file options say [how to read a file](files.md):",
        option_list(mode(shared[name]) for name in FILE_OPTIONS),
        *parts,
    ]


def metrics_page() -> list[str]:
    return [
        "## Offline metrics",
        "Case does not matter, and a cut-off may be written `@10`, `_10` or `.10`. Settings go in brackets: "
        f"`nDCG(gain=exp)@10`. Every accuracy metric also takes `judged`: {JUDGED_ONLY.description}",
        offline_metrics(),
        "## Online metrics",
        table(["name", "definition"], [[f"`{name}`", m.description] for name, m in listed_metrics({}).items()]),
        "`return_Nd` takes any N from 2. You can also [define your own](experiment-file.md#your-own-metrics).",
    ]


def settings_page() -> list[str]:
    rows = [
        [f"`PUSULA_{name.upper()}`", "" if field.default is None else field.default, field.description]
        for name, field in Settings.model_fields.items()
    ]
    return [table(["variable", "default", "meaning"], rows)]


def reference() -> dict[Path, str]:
    """The text of each generated page, by its path."""
    pages = {"Commands": commands_page(), "Metrics": metrics_page(), "Settings": settings_page()}
    return {
        FOLDER / f"{title.lower()}.md": "\n\n".join([f"# {title}", NOTICE, *parts]) + "\n"
        for title, parts in pages.items()
    }


if __name__ == "__main__":
    for path, text in reference().items():
        path.write_text(text, encoding="utf-8")
