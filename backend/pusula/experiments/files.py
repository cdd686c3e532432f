"""Read a definition from YAML or JSON."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from pusula.errors import InputError
from pusula.experiments.fields import Definition

D = TypeVar("D", bound=Definition)


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the field to interpret: YAML would turn `007` into 7 and `off` into False."""

    def resolve(self, kind: type[yaml.Node], value: str | None, implicit: tuple[bool, bool]) -> str:
        tag: str = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        return self.DEFAULT_SCALAR_TAG if kind is yaml.ScalarNode and not tag.endswith(":null") else tag

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f'"{key.value}" is given twice', problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_definition(path: Path, kind: type[D]) -> D:
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    document = _parse(raw, path.name)
    if not isinstance(document, dict):
        raise InputError(f"{path.name}: expected fields such as `{next(iter(kind.model_fields))}: ...`.")
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        raise InputError(f"{path.name}: {describe_errors(error.errors())}") from None


def parse_definition(text: str) -> Any:
    return _parse(text.encode(), "The definition")


def as_yaml(definition: Definition) -> str:
    """Without the fields that have their defaults."""
    document = definition.model_dump(mode="json", exclude_defaults=True)
    document |= {name: document[name].removesuffix("T00:00:00Z") for name in ("start", "end") if name in document}
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True)


def checked(kind: type[D], fields: Mapping[str, object]) -> D:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise InputError(describe_errors(error.errors())) from None


_PLAINER = {
    "extra_forbidden": "no such field",
    "missing": "this field is required",
    "int_parsing": "it must be a whole number",
    "float_parsing": "it must be a number",
}


def describe_errors(errors: Iterable[Mapping[str, Any]]) -> str:
    """pydantic's findings as sentences that name the field."""
    sentences = []
    for error in errors:
        message = _PLAINER.get(error["type"], str(error["msg"]).removeprefix("Value error, "))
        place = ".".join(str(part) for part in error["loc"])
        sentences.append(f"{place}: {message}." if place else f"{message}.")
    return " ".join(sentences)


def _parse(raw: bytes, name: str) -> object:
    # JSON first: it may be indented with tabs, which YAML refuses.
    try:
        return json.loads(raw, parse_int=str, parse_float=str)
    except ValueError:
        pass
    try:
        return yaml.load(raw, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{name}{line}: not valid YAML or JSON: {error.problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"{name}: not readable as text. Save it as UTF-8.") from None
