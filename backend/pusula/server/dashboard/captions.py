"""What an export says about itself. It is read from the page's own HTML, so no page has to declare it.

The question is the page's heading, its table's title, each choice in a `form.choices`, and any `data-question`.
The warnings are every `.notice` and every `data-warning`.
"""

from dataclasses import dataclass, field
from datetime import datetime
from html.parser import HTMLParser

_NEVER_CLOSED = {"br", "hr", "img", "input", "link", "meta"}


@dataclass(frozen=True, kw_only=True)
class Caption:
    question: str
    # The page, with its filters.
    address: str
    # When the stored result was computed. For a table that shows the present, the time of the export.
    computed_at: datetime
    warnings: list[str]


def caption_of(markup: str, table_title: str, address: str, computed_at: datetime) -> Caption:
    reader = _PageReader()
    reader.feed(markup)
    elements = reader.elements
    headings = [each.text for each in elements if each.tag == "h1" or "data-question" in each.attributes]
    question = ". ".join(dict.fromkeys([*headings, table_title, *filter(None, map(_choice, elements))]))
    warnings = list(dict.fromkeys(each.text for each in elements if _is_warning(each)))
    return Caption(question=f"{question}.", address=address, computed_at=computed_at, warnings=warnings)


@dataclass
class _Element:
    tag: str
    attributes: dict[str, str | None]
    parent: "_Element | None"
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return " ".join("".join(self.pieces).split())

    @property
    def classes(self) -> list[str]:
        return (self.attributes.get("class") or "").split()

    @property
    def lineage(self) -> list["_Element"]:
        return [self, *(self.parent.lineage if self.parent else [])]


class _PageReader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.elements: list[_Element] = []
        self._open: _Element | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "option":
            # In a list of suggestions, an option has no end tag.
            self.handle_endtag(tag)
        self.elements.append(_Element(tag, dict(attrs), self._open))
        if tag not in _NEVER_CLOSED:
            self._open = self.elements[-1]

    def handle_endtag(self, tag: str) -> None:
        if closed := next((each for each in (self._open.lineage if self._open else ()) if each.tag == tag), None):
            self._open = closed.parent

    def handle_data(self, data: str) -> None:
        for element in self._open.lineage if self._open else ():
            if "aria-hidden" in element.attributes or element.tag in ("select", "form", "script"):
                break
            element.pieces.append(data)


def _is_warning(element: _Element) -> bool:
    """What a form has just `said` is for the one who sent it."""
    return "data-warning" in element.attributes or ("notice" in element.classes and "said" not in element.classes)


def _choice(control: _Element) -> str | None:
    """A control that filters the page, as its label and its value."""
    is_chosen = control.tag == "input" or "selected" in control.attributes
    if not (is_chosen and control.attributes.get("value")):
        return None
    label = next((each for each in control.lineage if each.tag == "label"), None)
    if label is None or not any("choices" in each.classes for each in label.lineage):
        return None
    return f"{label.text}: {control.text or control.attributes['value']}"
