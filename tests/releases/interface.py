"""The public interface as two sets of lines: what it offers, and what it demands of callers."""

import dataclasses
import inspect
import re
from pathlib import Path

import pusula
from pusula.settings import Settings
from pusula_jobs.cli import app

_ROOT = Path(__file__).parents[2]
_NAME = r"-{0,2}\w[\w-]*"


def interface(openapi):
    lines = {*_python(), *_commands(app, "pusula"), *_routes(openapi)}
    lines |= {f"setting PUSULA_{name.upper()}" for name in Settings.model_fields}
    return sorted(lines)


def breaks(released, present):
    """What is gone, and what is newly required of something that was released."""
    known = set(released)
    demands = {line for line in set(present) - known if " requires " in line and line.split(" requires ")[0] in known}
    return sorted({line for line in known - set(present) if " requires " not in line} | demands)


def names_in(text):
    """The names in a Markdown text's code, inline or in blocks."""
    code = re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL)
    return set(re.findall(_NAME, " ".join(code)))


def manual_names():
    """The names in today's README and manual. The page on the architecture is only for contributors."""
    pages = {_ROOT / "README.md", *_ROOT.glob("docs/**/*.md")} - {_ROOT / "docs" / "architecture.md"}
    return sorted({name for page in pages for name in names_in(page.read_text(encoding="utf-8"))})


def is_shown(line, manual):
    """Whether a manual with these names shows the thing that a line is about.

    Its references list every command, option, setting, route and parameter. They do not list the fields of results.
    """
    field = re.fullmatch(r"(?:python \w+|\S+ \S+ 2\d\d).*\.(\w+)(?:\[\])*(?:: .*)?", line)
    return field is None or field[1] in manual


def has_upgrade_step(line, changelog):
    """Whether one step or row of an upgrade section names the thing that a line is about."""
    sections = re.findall(r"(?ms)^### To upgrade$(.*?)(?=^#|\Z)", changelog)
    steps = [step for section in sections for step in re.split(r"\n(?=\S)", section)]
    return any(_names_of(line) <= names_in(step) for step in steps)


def _names_of(line):
    """Those of the command, route or function, and of its option or innermost field."""
    subject = re.sub(r"\{\w+\}|/api/v1|: .*| (takes )?argument \d+| at \d+$| (200|201|202|body)(?![\w-])", "", line)
    owner, *fields = subject.split(".")
    words = re.findall(_NAME, " ".join([owner, *fields[-1:]]))
    return set(words) - {"pusula", "python", "setting", "takes", "requires", "GET", "POST", "PUT", "DELETE"}


def _python():
    for name in pusula.__all__:
        yield (at := f"python {name}")
        found = getattr(pusula, name)
        if dataclasses.is_dataclass(found):
            members = {field.name for field in dataclasses.fields(found)} | set(dir(found))
            yield from (f"{at}.{member}" for member in members if not member.startswith("_"))
        elif inspect.isfunction(found):
            for place, each in enumerate(inspect.signature(found).parameters.values()):
                yield f"{at} takes {each.name}" + ("" if each.kind is each.KEYWORD_ONLY else f" at {place}")
                if each.default is each.empty:
                    yield f"{at} requires {each.name}"


def _commands(group, path):
    for name, command in group.commands.items():
        yield (at := f"{path} {name}")
        if hasattr(command, "commands"):
            yield from _commands(command, at)
        shown = [each for each in command.params if not getattr(each, "hidden", False)]
        for place, each in enumerate(sorted(shown, key=lambda each: each.param_type_name != "argument")):
            names = [f"argument {place}"] if each.param_type_name == "argument" else [*each.opts, *each.secondary_opts]
            yield from (f"{at} takes {name}" for name in names)
            if each.required:
                yield f"{at} requires {names[0]}"


def _routes(openapi):
    def shape(schema, at, is_input, seen=()):
        yield at
        if (reference := schema.get("$ref")) and reference not in seen:
            named = openapi["components"]["schemas"][reference.rpartition("/")[2]]
            yield from shape(named, at, is_input, (*seen, reference))
        for each in (*schema.get("anyOf", ()), *schema.get("prefixItems", ())):
            yield from shape(each, at, is_input, seen)
        if "type" in schema:
            yield from (f"{at}: {value}" for value in schema.get("enum", [schema["type"]]))
        for each in (schema.get("items"), schema.get("additionalProperties")):
            if isinstance(each, dict):
                yield from shape(each, f"{at}[]", is_input, seen)
        for name, each in schema.get("properties", {}).items():
            yield from shape(each, f"{at}.{name}", is_input, seen)
        yield from (f"{at} requires {name}" for name in schema.get("required", ()) if is_input)

    for path, operations in openapi["paths"].items():
        for method, operation in operations.items():
            yield (at := f"{method.upper()} {path}")
            for each in operation.get("parameters", ()):
                yield f"{at} takes {each['name']}"
                if each.get("required"):
                    yield f"{at} requires {each['name']}"
            parts = {"body": operation.get("requestBody", {}), **operation["responses"]}
            for name, part in parts.items():
                if name == "body" or name.startswith("2"):
                    schema = part.get("content", {}).get("application/json", {}).get("schema", {})
                    yield from shape(schema, f"{at} {name}", name == "body") if part else ()
