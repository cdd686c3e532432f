"""Values as people type them, and what is wrong with one in a form's own words."""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, TypeVar

from pydantic import ValidationError

from pusula.errors import InputError
from pusula.methods.definition.fields import Definition
from pusula.methods.definition.filters import Filter, filter_lines, joined, parse_filter, split

D = TypeVar("D", bound=Definition)

_BOUNDS = {"lt": "less than", "le": "at most", "gt": "more than", "ge": "at least"}


def number(text: str) -> float:
    """0,5 is a half. 1,000 could be one or a thousand."""
    plain = re.sub(r"\s", "", text).replace("−", "-")
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", plain):
        raise InputError(
            f'"{text}" could be read in two ways. Write {plain.replace(",", "")} or {plain.replace(",", ".")}.'
        )
    if not re.fullmatch(r"[-+]?(\d{1,30}([.,]\d{0,30})?|[.,]\d{1,30})([eE][-+]?\d{1,2})?", plain):
        raise InputError(f'"{text}" is not a number. Write one such as 2, 0.5 or 0,5.')
    return float(plain.replace(",", "."))


def whole(text: str) -> int:
    if not re.fullmatch(r"\d{1,15}|\d{1,3}([\s.,]\d{3}){1,4}", text):
        raise InputError(f'"{text}" is not a whole number.')
    return int(re.sub(r"\D", "", text))


def bare(text: str) -> float:
    """With or without a percent sign, on either side."""
    return number(text.strip("% "))


def percent(text: str) -> str:
    """For a field that is in percent."""
    return f"{bare(text):.15g}%"


def share(text: str) -> float:
    """0.05 or 5%."""
    return bare(text) / (100 if "%" in text else 1)


def as_percent(fraction: float) -> str:
    return f"{100 * fraction:.12g}"


def weights(texts: Sequence[str]) -> list[float | None]:
    """Read the variants' weights. If any has a percent sign, they must make 100%, and bare ones are read to fit."""
    values = [bare(text) if text else None for text in texts]
    signed = sum(value or 0 for value, text in zip(values, texts, strict=True) if "%" in text)
    rest = sum(value or 0 for value, text in zip(values, texts, strict=True) if "%" not in text)
    # Three times 33% is 100% in all but rounding.
    if not signed or None in values or abs(signed + rest - 100) < (0.5 if rest else len(values) / 2):
        return values
    if not rest:
        raise InputError(f"They add up to {signed:g}%. Make them add up to 100%.")
    if abs(signed + 100 * rest - 100) < 0.5:
        return [value and value * (1 if "%" in text else 100) for value, text in zip(values, texts, strict=True)]
    raise InputError("Some weights are in percent and some are not. Write them all in the same way.")


def names(text: str) -> list[str]:
    return list(filter(None, split(text)))


def surfaces(text: str) -> str | list[str]:
    found = names(text)
    return found[0] if len(found) == 1 else found


def as_names(value: str | Sequence[str]) -> str:
    return joined([value] if isinstance(value, str) else value)


def margins(text: str) -> dict[str, str]:
    found = {}
    for line in filter(str.strip, re.split(r"[\n;]|,(?!\d)", text)):
        if not (pair := re.fullmatch(r"(.+)[=:](.+)", line.strip())):
            raise InputError(f'Write "{line.strip()}" as a guardrail and its margin, such as saves_per_user=5%.')
        found[pair[1].strip()] = percent(pair[2])
    return found


def as_margins(value: Mapping[str, float]) -> str:
    return "\n".join(f"{name}={as_percent(margin)}%" for name, margin in value.items())


def days(text: str) -> list[str]:
    try:
        return [date.fromisoformat(each).isoformat() for each in re.split(r"[\s,;]+", text) if each]
    except ValueError:
        raise InputError("Write each day as 2026-11-10, with commas between them.") from None


def conditions(text: str) -> Filter:
    try:
        return parse_filter(text.splitlines())
    except InputError as error:
        raise InputError(str(error).partition(" In a shell")[0]) from None


def filters(text: str) -> Filter | list[Filter]:
    """A line with the word `or` starts another filter."""
    found = list(filter(None, map(conditions, re.split(r"(?im)^[^\S\n]*or[^\S\n]*$", text))))
    return found[0] if len(found) == 1 else found


def as_filters(value: Filter | list[Filter]) -> str:
    return "\nor\n".join("\n".join(filter_lines(each)) for each in (value if isinstance(value, list) else [value]))


def filled(fields: Mapping[str, object]) -> dict[str, object]:
    """A field that was left empty is not given."""
    return {name: value for name, value in fields.items() if value is not None and str(value).strip()}


def request(kind: type[D], fields: Mapping[str, object], labels: Mapping[str, str] | None = None) -> D:
    """An action's request from a form. A fault names its field by the label, which by default is the field's title."""
    try:
        return kind.model_validate(filled(fields))
    except ValidationError as error:
        titles = {name: field.title or name.replace("_", " ").capitalize() for name, field in kind.model_fields.items()}
        titles |= labels or {}
        sentences = [
            f"{titles[str(each['loc'][0])]}: {fault(each)}" if each["loc"] else fault(each) for each in error.errors()
        ]
        raise InputError(" ".join(sentences)) from None


def fault(error: Mapping[str, Any], *, in_percent: bool = False) -> str:
    """One of pydantic's findings, as a sentence to follow the field's label."""
    context = error.get("ctx", {})
    for bound, words in _BOUNDS.items():
        if bound in context:
            limit = f"{as_percent(context[bound])}%" if in_percent else f"{context[bound]:,.10g}"
            return f"It must be {words} {limit}."
    text = {
        "missing": "It is needed",
        "int_parsing": "It must be a whole number",
        "string_too_short": "It is needed",
        "string_too_long": f"It can have at most {context.get('max_length', 0):,} characters",
        "too_short": f"Give at least {context.get('min_length', 0)}",
        "too_long": f"Give at most {context.get('max_length', 0):,}",
    }.get(error["type"], str(error["msg"]).removeprefix("Value error, "))
    return f"{text[:1].upper()}{text[1:]}."
