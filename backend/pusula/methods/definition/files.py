"""Read a definition from YAML or JSON."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from pusula.errors import InputError, TooLargeError
from pusula.methods.definition.fields import Definition

D = TypeVar("D", bound=Definition)
_LARGEST = 1 << 20
_MOST_VALUES = 100_000
_DEEPEST = 32
_TOO_DEEP = f"it is nested more than {_DEEPEST} levels deep"


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the field to interpret: YAML would turn `007` into 7 and `off` into False."""

    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self._depth = 0
        self._sizes = dict[int, int]()

    def resolve(self, kind: type[yaml.Node], value: str | None, implicit: tuple[bool, bool]) -> str:
        tag: str = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        return self.DEFAULT_SCALAR_TAG if kind is yaml.ScalarNode and not tag.endswith(":null") else tag

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        """An alias counts as all that it stands for, so a few lines cannot grow without end."""
        self._depth += 1
        if self._depth > _DEEPEST:
            raise yaml.MarkedYAMLError(problem=_TOO_DEEP, problem_mark=self.get_mark())
        node = super().compose_node(parent, index)
        self._depth -= 1
        if id(node) not in self._sizes:
            members = [] if isinstance(node, yaml.ScalarNode) else node.value
            inner = [each for member in members for each in (member if isinstance(member, tuple) else [member])]
            # One that has no end yet contains itself.
            size = 1 + sum(self._sizes[id(each)] for each in inner) if node.end_mark else _MOST_VALUES + 1
            if max(size, len(self._sizes)) > _MOST_VALUES:
                problem = f"with its aliases written out, it has over {_MOST_VALUES:,} values"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
            self._sizes[id(node)] = size + (len(node.value) // 100 if isinstance(node, yaml.ScalarNode) else 0)
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a field's name must be text", problem_mark=key.start_mark)
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f'"{key.value}" is given twice', problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_definition(path: Path, kind: type[D]) -> D:
    try:
        with path.open("rb") as file:
            raw = file.read(_LARGEST + 1)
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


def checked(kind: type[D], fields: Mapping[str, object], names: Mapping[str, str] | None = None) -> D:
    """`names` has what the reader calls each field, where that is not the field's own name."""
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise InputError(describe_errors(error.errors(), names)) from None


_MOST_FAULTS = 20
_PLAINER = {
    "extra_forbidden": "no such field",
    "missing": "this field is required",
    "int_parsing": "it must be a whole number",
    "float_parsing": "it must be a number",
}


def describe_errors(errors: Iterable[Mapping[str, Any]], names: Mapping[str, str] | None = None) -> str:
    """pydantic's findings as sentences that name the field."""
    sentences = []
    for error in errors:
        message = _PLAINER.get(error["type"], str(error["msg"]).removeprefix("Value error, "))
        path = [str(part) for part in error["loc"]]
        place = names[path[0]] if names and path and path[0] in names else ".".join(path)
        sentences.append(f"{place}: {message}." if place else f"{message}.")
    more = [f"And {len(sentences) - _MOST_FAULTS:,} more."] if sentences[_MOST_FAULTS:] else []
    return " ".join([*sentences[:_MOST_FAULTS], *more])


def _parse(raw: bytes, name: str) -> object:
    if len(raw) > _LARGEST:
        raise TooLargeError(f"{name} is over {_LARGEST >> 20} MiB, which is the limit for a definition.")
    # JSON first: it may be indented with tabs, which YAML refuses.
    try:
        return json.loads(raw, parse_int=str, parse_float=str)
    except RecursionError:
        raise InputError(f"{name}: {_TOO_DEEP}.") from None
    except ValueError:
        pass
    try:
        return yaml.load(raw, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{name}{line}: not valid YAML or JSON: {error.problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"{name}: not readable as text. Save it as UTF-8.") from None
    except (ValueError, LookupError, AttributeError, OverflowError):
        raise InputError(f"{name}: a value does not fit its tag or its escape, such as !!int or \\U.") from None
