"""An experiment's definition as the texts of its form, and back.

A field that was not touched keeps its stored value exactly, even if someone else has changed it meanwhile.
"""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any

from pydantic import BaseModel, ValidationError
from starlette.datastructures import ImmutableMultiDict

from pusula.actions.access.roles import digest
from pusula.errors import InputError
from pusula.methods.definition.filters import Exclusion
from pusula.methods.definition.spec import ExperimentSpec
from pusula.server.dashboard.forms import typed
from pusula.server.dashboard.forms.experiment_fields import FIELDS, METRIC, VARIANT, Field

Given = ImmutableMultiDict[str, Any]
Texts = dict[str, str]

# For a fault of the whole definition: a word of its message, and the field that it is about.
_ABOUT = {
    "follows": "follows",
    "takes no unit": "unit",
    "interleaving": "design",
    "segment": "segments",
    "guardrail_margins": "guardrail_margins",
    "end must": "end",
    "variant": "variants",
}
_BY_NAME = {each.name: each for each in FIELDS}


@dataclass(frozen=True)
class Fault:
    # A field's name; for a row, with the row's place after it.
    at: str
    label: str
    text: str


class FaultyError(InputError):
    def __init__(self, faults: list[Fault]) -> None:
        super().__init__(" ".join(f"{each.label}: {each.text}" for each in faults))
        self.faults = faults


@dataclass(frozen=True)
class Draft:
    values: Texts = field(default_factory=dict)
    variants: list[Texts] = field(default_factory=list)
    metrics: list[Texts] = field(default_factory=list)

    @classmethod
    def sent(cls, form: Given) -> "Draft":
        def rows(fields: Sequence[Field]) -> list[Texts]:
            cells = zip_longest(*(form.getlist(each.name) for each in fields), fillvalue="")
            return list(filter(None, (_filled(dict(zip((f.name for f in fields), row, strict=True))) for row in cells)))

        return cls(_filled({each.name: form.get(each.name, "") for each in FIELDS}), rows(VARIANT), rows(METRIC))

    @classmethod
    def of(cls, spec: ExperimentSpec) -> "Draft":
        metrics = [{"own_name": name} | _texts(metric, METRIC[1:]) for name, metric in spec.metrics.items()]
        return cls(_texts(spec, FIELDS), [_texts(variant, VARIANT) for variant in spec.variants], metrics)

    @property
    def parts(self) -> dict[str, Any]:
        return {name: self.values.get(name, "") for name in _BY_NAME} | {
            "variants": self.variants,
            "metrics": self.metrics,
        }

    @property
    def parameters(self) -> dict[str, str | list[str]]:
        """As the form sends it."""
        rows = ((VARIANT, self.variants), (METRIC, self.metrics))
        return {**self.values, **{f.name: [row.get(f.name, "") for row in each] for own, each in rows for f in own}}

    @property
    def digests(self) -> Texts:
        return {name: digest(json.dumps(part, sort_keys=True))[:8] for name, part in self.parts.items()}

    def over(self, present: "Draft", was: str) -> "Draft":
        """What was changed from the form whose `digests` are `was`, on top of the present definition."""
        earlier: Texts = {}
        with suppress(ValueError, TypeError):
            earlier = dict(json.loads(was))
        own, theirs = self.parts, present.parts
        parts = {name: (theirs if earlier.get(name) == each else own)[name] for name, each in self.digests.items()}
        variants, metrics = parts.pop("variants"), parts.pop("metrics")
        return Draft(_filled(parts) | {"key": present.values["key"]}, variants, metrics)

    def with_values(self, **values: str) -> "Draft":
        return replace(self, values=self.values | values)

    def spec(self, stored: ExperimentSpec | None = None) -> ExperimentSpec:
        """Raises FaultyError."""
        reader, shown = _Reader(), Draft.of(stored) if stored else Draft()
        document = reader.document(FIELDS, self.values, shown.values, stored)
        if "offline" in document and "truth" not in self.values:
            reader.add(_BY_NAME["truth"], "The other offline fields need one. Name it, or empty them.")
        document["variants"] = (
            stored.variants if stored and self.variants == shown.variants else reader.variants(self.variants)
        )
        document["metrics"] = reader.metrics(self.metrics, shown.metrics, stored)
        if stored:
            # An emptied field means the default, where a file's silence may mean no change.
            for name in ("test", "sequential_users"):
                document.setdefault(name, ExperimentSpec.model_fields[name].default)
        if stored and stored.exclude in (Exclusion(), Exclusion(users=[])):
            document.setdefault("exclude", stored.exclude)
        try:
            spec = ExperimentSpec.model_validate(document)
        except ValidationError as error:
            known = {each.at for each in reader.faults}
            found = [each for each in map(self._placed, error.errors()) if each.at not in known]
            raise FaultyError([*reader.faults, *{each.at: each for each in reversed(found)}.values()]) from None
        if reader.faults:
            raise FaultyError(reader.faults)
        return spec

    def _placed(self, error: Mapping[str, Any]) -> Fault:
        place, path = error["loc"], ".".join(map(str, error["loc"])) + "."
        if own := next((each for each in FIELDS if path.startswith(f"{each.path}.")), None):
            return Fault(own.name, own.label, typed.fault(error, in_percent=own.is_percent))
        text = typed.fault(error)
        if place[:1] == ("variants",) and len(place) > 2:
            return _in_row(next(each for each in VARIANT if each.path == place[2]), place[1], text)
        if place[:1] == ("metrics",):
            named = place[1] if place[1:] else next(iter(re.findall(r'"(.+?)"', text)), "")
            row = next((n for n, each in enumerate(self.metrics) if each.get("own_name") == named), 0)
            part = (
                place[2]
                if place[2:]
                else "name"
                if not place[1:]
                else next(iter(re.findall(r'"(\w+)"', text.lower())), "type")
            )
            return _in_row(next((each for each in METRIC if each.path == part), METRIC[0]), row, text)
        name = next((name for word, name in _ABOUT.items() if word in text.lower()), "variants")
        label = _BY_NAME[name].label if name in _BY_NAME else "Variants"
        return Fault(name, label, text.replace("Guardrail_margins", "It"))


class _Reader:
    def __init__(self) -> None:
        self.faults: list[Fault] = []

    def add(self, own: Field, text: str, row: int | None = None) -> None:
        self.faults.append(Fault(own.name, own.label, text) if row is None else _in_row(own, row, text))

    def document(
        self, fields: Sequence[Field], texts: Texts, shown: Texts, stored: BaseModel | None, row: int | None = None
    ) -> dict[str, Any]:
        document: dict[str, Any] = {}
        for each in (each for each in fields if each.name in texts):
            *above, last = each.path.split(".")
            try:
                is_kept = stored and shown.get(each.name) == texts[each.name]
                value = _value(stored, each.path) if is_kept else each.read(texts[each.name])
            except InputError as error:
                self.add(each, str(error), row)
            else:
                (document.setdefault(above[0], {}) if above else document)[last] = value
        return document

    def variants(self, rows: list[Texts]) -> list[dict[str, Any]]:
        found = [self.document(VARIANT[:2], texts, {}, None, row) for row, texts in enumerate(rows)]
        try:
            weights = typed.weights([texts.get("variant_weight", "") for texts in rows])
        except InputError as error:
            self.faults.append(Fault("variants", "Weights", str(error)))
            return found
        return [each | {"weight": weight} for each, weight in zip(found, weights, strict=True)]

    def metrics(self, rows: list[Texts], shown: list[Texts], stored: ExperimentSpec | None) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for row, texts in enumerate(rows):
            name = texts.get("own_name", "")
            if not name or name in found:
                self.add(METRIC[0], "Another metric has this name." if name else "It is needed.", row)
                continue
            earlier = next((each for each in shown if each["own_name"] == name), {})
            found[name] = self.document(METRIC[1:], texts, earlier, stored.metrics.get(name) if stored else None, row)
        return found


def row_label(own: Field, row: int) -> str:
    return f"{'Control' if row == 0 else f'Variant {row + 1}'} {own.label}" if own in VARIANT else own.label


def _in_row(own: Field, row: int, text: str) -> Fault:
    label = row_label(own, row) if own in VARIANT else f"Own metric {row + 1}, {own.label.lower()}"
    return Fault(f"{own.name} {row}", label, text)


def _value(model: BaseModel | None, path: str) -> Any:
    """None if it has its default."""
    name, _, rest = path.partition(".")
    if model is None or rest:
        return model and _value(getattr(model, name), rest)
    value = getattr(model, name)
    return None if value == type(model).model_fields[name].default else value


def _texts(model: BaseModel, fields: Sequence[Field]) -> Texts:
    values = ((each, _value(model, each.path)) for each in fields)
    return _filled({each.name: each.write(value) for each, value in values if value is not None})


def _filled(given: Mapping[str, object]) -> Texts:
    texts = {name: "\n".join(str(value).strip().splitlines()) for name, value in given.items()}
    return {name: text for name, text in texts.items() if text}
