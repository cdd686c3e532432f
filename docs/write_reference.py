"""Write docs/reference.md from the definitions in the code: python docs/write_reference.py"""

from collections.abc import Iterator
from enum import Enum
from pathlib import Path

from pusula.methods.definition.metrics import listed_metrics
from pusula.methods.ranking.metrics import JUDGED_ONLY, MEASURES
from pusula.settings import Settings
from pusula_jobs.cli import app

PAGE = Path(__file__).with_name("reference.md")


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


def commands(group, path: str) -> Iterator[str]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{path} {name}")
            continue
        arguments = [p.metavar or p.name.upper() for p in command.params if p.param_type_name == "argument"]
        rows = []
        for option in (p for p in command.params if p.param_type_name == "option" and not p.hidden):
            choices = "|".join(type(option.default)) if isinstance(option.default, Enum) else None
            value = "" if option.is_flag else f" {choices or option.metavar or option.name.upper()}"
            default = "" if option.default is None or option.is_flag else f" Default: {option.default}."
            rows.append([f"`{', '.join(option.opts)}{value}`", f"{option.help or ''}{default}".strip()])
        yield f"### {' '.join([path, name, *arguments])}\n\n{command.help}"
        if rows:
            yield table(["option", "meaning"], rows)


def reference() -> str:
    settings = [
        [f"`PUSULA_{name.upper()}`", "" if field.default is None else field.default, field.description]
        for name, field in Settings.model_fields.items()
    ]
    parts = [
        "# Reference",
        "Written from the code by `python docs/write_reference.py`.",
        "## Offline metrics",
        "Case does not matter, and a cut-off may be written `@10`, `_10` or `.10`. Settings go in brackets: "
        f"`nDCG(gain=exp)@10`. Every accuracy metric also takes `judged`: {JUDGED_ONLY.description}",
        offline_metrics(),
        "## Online metrics",
        table(["name", "definition"], [[f"`{name}`", m.description] for name, m in listed_metrics({}).items()]),
        "`return_Nd` takes any N from 2. [Experiments](experiments.md#your-own-metrics) shows how to define others.",
        "## Settings",
        table(["variable", "default", "meaning"], settings),
        "## Commands",
        "Bad input exits with 2, and a failure of the database or the disk with 1.",
        *commands(app, "pusula"),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
